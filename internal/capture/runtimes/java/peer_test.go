//go:build peer

package java_test

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

// TestAgainstJFR has both sample the same run of javac, and compares the shares of its phases.
func TestAgainstJFR(t *testing.T) {
	const compiler = "com.sun.tools.javac.main.JavaCompiler."
	eachJDK(t, func(t *testing.T, j jdk) {
		file := filepath.Join(t.TempDir(), "javac.jfr")
		program := j.java("-XX:FlightRecorderOptions:stackdepth=512",
			"-XX:StartFlightRecording:settings=none,+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=2ms,filename="+file,
			"Compiles", "60")
		r := record(t, "", append(program, j.javac(t.TempDir())[1:]...))
		checkWhole(t, r.samples)

		var ours []string
		for _, s := range r.samples {
			// JFR samples a thread only while it is in Java code.
			if top := s.Frames[0]; isGenerated(top) && top.Object != "[jvm]" {
				ours = append(ours, functions(s))
			}
		}
		printed := testenv.Run(t, filepath.Join(j.home, "bin", "jfr"), "print", "--stack-depth", "512", file).Stdout
		theirs := strings.Split(printed, "jdk.ExecutionSample")
		share := func(stacks []string, phase string) (percent float64, of int) {
			stacks = slices.DeleteFunc(slices.Clone(stacks), func(s string) bool { return !strings.Contains(s, compiler+"compile(") })
			of = len(stacks)
			stacks = slices.DeleteFunc(stacks, func(s string) bool { return !strings.Contains(s, compiler+phase+"(") })
			return 100 * float64(len(stacks)) / float64(of), of
		}
		for _, phase := range []string{"parseFiles", "initModules", "enterTrees", "attribute", "flow", "desugar", "generate"} {
			got, n := share(ours, phase)
			want, m := share(theirs, phase)
			t.Logf("%s: %.1f%% of %d samples, and in JFR %.1f%% of %d", phase, got, n, want, m)
			noise := 3 * math.Sqrt(want*(100-want)*(1/float64(n)+1/float64(m)))
			if agree := math.Abs(got-want) <= max(3, noise); !agree {
				t.Errorf("%s differs", phase)
			}
		}
	})
}

// functions lists a stack's functions, each with a parenthesis as JFR prints it.
func functions(s profile.Sample) string {
	var text strings.Builder
	for _, f := range s.Frames {
		text.WriteString(f.Function + "(")
	}
	return text.String()
}
