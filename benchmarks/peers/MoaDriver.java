import com.yahoo.labs.samoa.instances.Instance;
import java.lang.management.ManagementFactory;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/**
 * Runs test-then-train for any MOA learner on rows in memory, and prints one JSON line. Requires Java 25.
 *
 * <p>Arguments: ARFF LEARNER PASS_COUNT WARMUP WINDOW [LABEL_MASK]. The first WARMUP rows are learned
 * immediately and not scored. Later labels arrive at the end of their WINDOW. LABEL_MASK is a file with
 * one byte per row, which is zero if the label is withheld.
 */
void main(String[] args) throws Exception {
    var stream = new ArffFileStream(args[0], -1);
    int passCount = Integer.parseInt(args[2]);
    int warmup = Integer.parseInt(args[3]);
    int window = Integer.parseInt(args[4]);
    byte[] labelMask = args.length > 5 ? Files.readAllBytes(Path.of(args[5])) : null;
    var rows = new ArrayList<Instance>();
    while (stream.hasMoreInstances()) rows.add(stream.nextInstance().getData());

    // Thread CPU time excludes the JIT compiler and the garbage collector, which favors MOA.
    var clock = ManagementFactory.getThreadMXBean();
    long minNanos = Long.MAX_VALUE;
    int correctCount = 0;
    for (int pass = 0; pass < passCount; pass++) {
        var learner = (Classifier) ClassOption.cliStringToObject(args[1], Classifier.class, null);
        learner.setModelContext(stream.getHeader());
        learner.prepareForUse();
        long start = clock.getCurrentThreadCpuTime();
        correctCount = countCorrectPredictions(learner, rows, warmup, window, labelMask);
        minNanos = Math.min(minNanos, clock.getCurrentThreadCpuTime() - start);
    }
    IO.println("{\"accuracy\": " + 100.0 * correctCount / (rows.size() - warmup)
            + ", \"rows_per_second\": " + 1e9 * rows.size() / minNanos + "}");
}

int countCorrectPredictions(Classifier learner, List<Instance> rows, int warmup, int window, byte[] labelMask) {
    int correctCount = 0;
    int labelIndex = 0;
    for (; labelIndex < warmup; labelIndex++) learner.trainOnInstance(rows.get(labelIndex));
    for (int index = warmup; index < rows.size(); index++) {
        Instance row = rows.get(index);
        if (Utils.maxIndex(learner.getVotesForInstance(row)) == (int) row.classValue()) correctCount++;
        if (index + 1 - labelIndex < window) continue;
        for (; labelIndex <= index; labelIndex++) {
            if (labelMask == null || labelMask[labelIndex] != 0) learner.trainOnInstance(rows.get(labelIndex));
        }
    }
    return correctCount;
}
