import java.util.HashMap;
import java.util.Map;

// Steady does the same work again and again, thirty calls deep, and prints the nanoseconds of its median round.
public class Steady {
    static long work(int depth) {
        if (depth > 0) return work(depth - 1) + 1;
        Map<String, Integer> counts = new HashMap<>();
        for (int i = 0; i < 2_000_000; i++) counts.merge(Integer.toString(i % 5000), 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] args) {
        long[] took = new long[41];
        for (int i = 0; i < took.length; i++) {
            long start = System.nanoTime();
            if (work(30) != 5030) throw new AssertionError();
            took[i] = System.nanoTime() - start;
        }
        java.util.Arrays.sort(took);
        System.out.println(took[took.length / 2]);
    }
}
