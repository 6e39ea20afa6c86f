import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.concat_ws;
import static org.apache.spark.sql.functions.explode;
import static org.apache.spark.sql.functions.split;

import java.util.Collections;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * {@code SparkJob wordcount|sort INPUT OUTPUT}, {@code SparkJob pagerank|pagerank-rdd INPUT OUTPUT
 * ITERATIONS}, or {@code SparkJob empty COUNT}, which prints how many tasks ran. It is Java so that no task
 * pays for a Python process.
 */
public final class SparkJob {
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("empty")) {
      runEmptyTasks(Integer.parseInt(arguments[1]));
      return;
    }
    try (SparkSession spark = SparkSession.builder().getOrCreate()) {
      String input = arguments[1];
      String output = arguments[2];
      switch (arguments[0]) {
        case "pagerank" -> SparkPageRank.inSql(spark, input, output, Integer.parseInt(arguments[3]));
        case "pagerank-rdd" -> SparkPageRank.inRdds(spark, input, output, Integer.parseInt(arguments[3]));
        case "sort" -> spark.read().text(input).sort("value").write().text(output);
        default -> countWords(spark.read().text(input)).write().text(output);
      }
    }
  }

  private static Dataset<Row> countWords(Dataset<Row> lines) {
    return lines
        .select(explode(split(col("value"), " ")).as("word"))
        .where(col("word").notEqual(""))
        .groupBy("word")
        .count()
        .select(concat_ws("\t", col("word"), col("count")));
  }

  private static void runEmptyTasks(int count) {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      System.out.println(spark.parallelize(Collections.nCopies(count, 0), count).count());
    }
  }
}
