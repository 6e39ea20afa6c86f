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
 * {@code SparkJob wordcount|sort INPUT OUTPUT}, or {@code SparkJob empty COUNT}, which prints how many tasks
 * ran. It is Java so that no task pays for a Python process.
 */
public final class SparkJob {
  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("empty")) {
      runEmptyTasks(Integer.parseInt(arguments[1]));
      return;
    }
    try (SparkSession spark = SparkSession.builder().getOrCreate()) {
      Dataset<Row> lines = spark.read().text(arguments[1]);
      (arguments[0].equals("sort") ? lines.sort("value") : countWords(lines)).write().text(arguments[2]);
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
