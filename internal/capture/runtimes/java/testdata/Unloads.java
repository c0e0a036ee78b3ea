import java.nio.charset.StandardCharsets;

// Unloads runs one class after another, and has each unloaded before the next. They differ only
// in name, so each takes the last one's addresses. Even ones run below even(), and odd ones below odd().
public class Unloads {
    static volatile long sink;

    public static class Job0000 implements Runnable {
        static long step(long x) {
            for (int i = 0; i < 1000; i++) x = x * 31 + (x >>> 3);
            return x;
        }

        public void run() {
            long x = 1;
            for (long end = System.nanoTime() + 120_000_000; System.nanoTime() < end; ) x = step(x);
            System.setProperty("result", Long.toString(x));
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    static Runnable load(String template, int number) throws Exception {
        String renamed = template.replace("Job0000", "Job" + (1000 + number));
        Class<?> job = new Loader().define(renamed.getBytes(StandardCharsets.ISO_8859_1));
        return (Runnable) job.getConstructor().newInstance();
    }

    static void even(Runnable job) {
        job.run();
    }

    static void odd(Runnable job) {
        job.run();
    }

    public static void main(String[] args) throws Exception {
        byte[] code = Unloads.class.getResourceAsStream("Unloads$Job0000.class").readAllBytes();
        String template = new String(code, StandardCharsets.ISO_8859_1);
        for (int i = 0; i < 12; i++) {
            if (i % 2 == 0) even(load(template, i));
            else odd(load(template, i));
            System.gc();
            System.gc();
        }
    }
}
