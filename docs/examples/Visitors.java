// The program of the first profile, in Java. See docs/guides/python-or-java.md.

import java.util.ArrayList;
import java.util.List;

public class Visitors {
    static List<String> makeLog(int lines) {
        List<String> log = new ArrayList<>();
        for (int i = 0; i < lines; i++) {
            log.add("user" + (10000 + i * 7919 % (lines / 5)) + " GET /item/" + i + " 200");
        }
        return log;
    }

    static int countVisitors(List<String> log) {
        List<String> seen = new ArrayList<>();
        for (String line : log) {
            String user = line.split(" ")[0];
            if (!seen.contains(user)) {
                seen.add(user);
            }
        }
        return seen.size();
    }

    public static void main(String[] args) {
        System.out.println(countVisitors(makeLog(40_000)) + " visitors");
    }
}
