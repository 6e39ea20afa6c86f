import static org.apache.spark.sql.functions.coalesce;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.collect_list;
import static org.apache.spark.sql.functions.explode;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.size;
import static org.apache.spark.sql.functions.sum;

import java.util.Arrays;
import java.util.stream.StreamSupport;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * The ranks of examples/programs/pagerank.cpp. Pages are read as numbers, the links are grouped once and
 * cached, and an iteration has one shuffle. A page to which nothing links is left out until the end.
 */
final class SparkPageRank {
  private static final double BASE = 0.15;
  private static final double DAMPING = 0.85;

  static void inSql(SparkSession spark, String input, String output, int iterations) {
    Dataset<Row> edges = spark.read().schema("page INT, target INT").option("sep", "\t").csv(input);
    Dataset<Row> links = edges.groupBy("page").agg(collect_list("target").as("targets")).cache();
    Column rank = coalesce(col("rank"), lit(BASE)).as("rank");
    Dataset<Row> ranks = spread(links.withColumn("rank", lit(1.0)));
    for (int done = 1; done < iterations; ++done) {
      ranks = spread(links.join(ranks.hint("shuffle_hash"), "page", "left").withColumn("rank", rank));
    }
    Dataset<Row> all = links.select("page").join(ranks, "page", "full");
    all.select(col("page"), rank).write().option("sep", "\t").csv(output);
  }

  private static Dataset<Row> spread(Dataset<Row> ranked) {
    return ranked
        .select(col("targets"), col("rank").divide(size(col("targets"))).as("share"))
        .select(explode(col("targets")).as("page"), col("share"))
        .groupBy("page")
        .agg(sum("share").multiply(DAMPING).plus(BASE).as("rank"));
  }

  static void inRdds(SparkSession spark, String input, String output, int iterations) {
    JavaSparkContext context = new JavaSparkContext(spark.sparkContext());
    HashPartitioner byPage = new HashPartitioner(4 * context.defaultParallelism());
    JavaPairRDD<Integer, int[]> links =
        context
            .textFile(input)
            .map(line -> line.split("\t"))
            .mapToPair(pages -> new Tuple2<>(Integer.parseInt(pages[0]), Integer.parseInt(pages[1])))
            .groupByKey(byPage)
            .mapValues(pages -> StreamSupport.stream(pages.spliterator(), false).mapToInt(to -> to).toArray())
            .cache();
    JavaPairRDD<Integer, Double> ranks = links.mapValues(targets -> 1.0);
    for (int done = 0; done < iterations; ++done) {
      ranks =
          links
              .leftOuterJoin(ranks)
              .values()
              .flatMapToPair(
                  page -> {
                    Double share = page._2().or(BASE) / page._1().length;
                    return Arrays.stream(page._1()).mapToObj(to -> new Tuple2<>(to, share)).iterator();
                  })
              .reduceByKey(byPage, Double::sum)
              .mapValues(total -> BASE + DAMPING * total);
    }
    links.fullOuterJoin(ranks).map(page -> page._1() + "\t" + page._2()._2().or(BASE)).saveAsTextFile(output);
  }
}
