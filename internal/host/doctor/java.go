package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/hotspot"
)

func java() Finding {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // Without Yama there is none.
	return javaFinding(hotspot.CheckMachine(), installedJava(), strings.TrimSpace(string(scope)), os.Geteuid() == 0)
}

// javaFinding is given why this machine cannot be read, the release file of its JDK, and Yama's setting.
func javaFinding(machine error, release, scope string, root bool) Finding {
	if machine != nil {
		return Finding{Status: Unavailable, Why: machine.Error(), Fix: hotspot.Cure}
	}
	if scope == "3" || scope == "2" && !root {
		why := "kernel.yama.ptrace_scope is " + scope + ", which forbids reading a JVM's memory"
		if scope == "2" {
			return Finding{Status: Unavailable, Why: why, Fix: useSudo}
		}
		return Finding{Status: Unavailable, Why: why, Fix: hotspot.Cure}
	}
	if err := checkRelease(release); err != nil {
		return Finding{Status: Limited, Why: "for the java on the PATH: " + err.Error(), Fix: hotspot.Cure}
	}
	if scope == "1" && !root {
		why := "kernel.yama.ptrace_scope is 1, so methods are shown only for a JVM that sideband starts"
		return Finding{Status: Limited, Why: why, Fix: useSudo}
	}
	return Finding{Status: Works}
}

// installedJava returns the text in which the JDK on the PATH describes itself, if there is one.
func installedJava() string {
	program, err := exec.LookPath("java")
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return ""
	}
	release, _ := os.ReadFile(filepath.Join(program, "..", "..", "release"))
	return string(release)
}

func checkRelease(release string) error {
	if strings.Contains(strings.ToLower(release), "openj9") {
		return &hotspot.UnsupportedError{Reason: "this JVM is not HotSpot"}
	}
	_, text, _ := strings.Cut("\n"+release, "\nJAVA_VERSION=\"")
	var version int
	if _, err := fmt.Sscanf(strings.TrimPrefix(text, "1."), "%d", &version); err != nil {
		return nil
	}
	return hotspot.CheckVersion(version)
}
