import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.map.TokenCounterMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.partition.InputSampler;
import org.apache.hadoop.mapreduce.lib.partition.TotalOrderPartitioner;
import org.apache.hadoop.mapreduce.lib.reduce.IntSumReducer;

/** Hadoop's local runner on every core: {@code HadoopJob wordcount|sort INPUT OUTPUT}. */
public final class HadoopJob {
  private static final int CORES = Runtime.getRuntime().availableProcessors();
  private static final long SPLIT_BYTES = 128L << 20;

  public static void main(String[] arguments) throws Exception {
    Job job = Job.getInstance(settings(new java.io.File(arguments[1]).length()));
    FileInputFormat.addInputPath(job, new Path(arguments[1]));
    FileInputFormat.setMinInputSplitSize(job, SPLIT_BYTES);
    FileOutputFormat.setOutputPath(job, new Path(arguments[2]));
    job.setNumReduceTasks(CORES);
    job.setOutputKeyClass(Text.class);
    if (arguments[0].equals("sort")) {
      sort(job);
    } else {
      countWords(job);
    }
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }

  private static Configuration settings(long inputBytes) {
    String scratch = System.getProperty("java.io.tmpdir");
    Configuration settings = new Configuration();
    settings.set("hadoop.tmp.dir", scratch);
    settings.set("mapreduce.jobtracker.staging.root.dir", scratch);
    settings.setInt("mapreduce.local.map.tasks.maximum", CORES);
    settings.setInt("mapreduce.local.reduce.tasks.maximum", CORES);
    // Room to sort a split without spilling, but no large buffer to clear for a small job.
    settings.setInt("mapreduce.task.io.sort.mb", inputBytes > SPLIT_BYTES ? 256 : 16);
    settings.setInt("io.file.buffer.size", 128 << 10);
    // By default the client sleeps for five seconds between looks at the job.
    settings.setInt("mapreduce.client.completion.pollinterval", 10);
    return settings;
  }

  private static void countWords(Job job) {
    job.setMapperClass(TokenCounterMapper.class);
    job.setCombinerClass(IntSumReducer.class);
    job.setReducerClass(IntSumReducer.class);
    job.setOutputValueClass(IntWritable.class);
  }

  private static void sort(Job job) throws Exception {
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setOutputValueClass(Text.class);
    job.setPartitionerClass(TotalOrderPartitioner.class);
    TotalOrderPartitioner.setPartitionFile(
        job.getConfiguration(), new Path(System.getProperty("java.io.tmpdir"), "partitions"));
    InputSampler.writePartitionFile(job, new InputSampler.SplitSampler<Text, Text>(10_000));
  }
}
