//go:build linux

package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

//go:embed peer
var peerFiles embed.FS

// peerTools are those that take the tests.
var peerTools = []string{"sideband", "perf"}

// hostTests have been read: they count, or sample only the processes that they start. Any other test runs
// in a guest, and so does one that a later source adds.
var hostTests = strings.Fields(`annotate.sh buildid.sh daemon.sh diff.sh list.sh pipe_test.sh
	record+zstd_comp_decomp.sh script.sh stat.sh stat+csv_output.sh stat+csv_summary.sh stat+json_output.sh
	stat+shadow_stat.sh stat+std_output.sh stat_all_metricgroups.sh stat_all_metrics.sh stat_all_pfm.sh
	stat_all_pmu.sh stat_metrics_values.sh test_java_symbol.sh test_perf_data_converter_json.sh`)

// guestPrograms are what the tests use, where busybox lacks it or has a lesser one.
var guestPrograms = strings.Fields(`as awk bash cat cut date env find gcc getconf grep head ip ld mktemp nm perl readlink
	sed sh sleep stdbuf tac tail tar taskset timeout touch true xz xzcat`)

// guestSetUp caps the rate of sampling: at the default, an emulated machine does nothing but take interrupts.
// One test also reads a whole report with slow patterns. The kernel accepts a cap only while it may throttle.
const guestSetUp = `mount -t debugfs debugfs /sys/kernel/debug
sysctl -qw kernel.perf_cpu_time_max_percent=99 kernel.perf_event_max_sample_rate=20 kernel.perf_cpu_time_max_percent=0
export PATH=/usr/bin:$PATH
`

// testPeer runs perf's own shell tests on sideband and on Debian's perf, and compares the outcomes.
func testPeer(ctx context.Context, o options) error {
	guests, err := chooseGuests([]string{"6.12"})
	if err != nil {
		return err
	}
	root, unlock, err := lockCache("peer")
	if err != nil {
		return err
	}
	defer unlock()
	if err := fetchPeerSource(ctx, root, guests[0]); err != nil {
		return err
	}
	if err := buildPeerTools(ctx, root); err != nil {
		return err
	}
	tests, err := listPeerTests(root, o.run)
	if err != nil {
		return err
	}
	var onHost, inGuest []string
	for _, test := range tests {
		for _, tool := range peerTools {
			if slices.Contains(hostTests, test) {
				onHost = append(onHost, tool+":"+test)
			} else {
				inGuest = append(inGuest, tool+":"+test)
			}
		}
	}
	o.logs = filepath.Join(o.logs, "peer")
	if err := os.MkdirAll(o.logs, 0o755); err != nil {
		return err
	}
	hostLog, hostErr := runPeerOnHost(ctx, root, onHost, o)
	guestLog, guestErr := runPeerInGuest(ctx, guests[0], root, inGuest, o)
	page, pageErr := os.ReadFile(peerPage)
	fmt.Println("The tests' output is in", o.logs)
	return errors.Join(hostErr, guestErr, pageErr, comparePeer(os.Stdout, tests, hostLog+guestLog, string(page)))
}

// fetchPeerSource saves Linux's tools/perf as root/source, and ping, which one test probes.
func fetchPeerSource(ctx context.Context, root string, g guest) error {
	source := filepath.Join(root, "source")
	if _, err := os.Stat(source); err == nil {
		return nil
	}
	tmp, err := os.MkdirTemp(root, "apt")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	a := apt{dir: tmp, arch: g.arch}
	if err := a.update(ctx, g.suite); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(root, "bin"), 0o755); err != nil {
		return err
	}
	if err := a.extract(ctx, "iputils-ping", "bin/ping", filepath.Join(root, "bin", "ping")); err != nil {
		return err
	}
	const name = "linux-source-6.12"
	fmt.Println("fetching", name)
	archive := filepath.Join(tmp, "source.tar.xz")
	if err := a.extract(ctx, name, "usr/src/"+name+".tar.xz", archive); err != nil {
		return err
	}
	const wanted = name + "/tools/perf"
	if _, err := output(exec.CommandContext(ctx, "tar", "-C", tmp, "-xf", archive, wanted+"/tests", wanted+"/scripts")); err != nil {
		return err
	}
	return os.Rename(filepath.Join(tmp, wanted), source)
}

// buildPeerTools puts in root the script that runs the tests, the stand-in for perf, and both tools.
func buildPeerTools(ctx context.Context, root string) error {
	perf, err := exec.LookPath("perf")
	if err != nil {
		return fmt.Errorf("%w. Install linux-perf", err)
	}
	program, err := os.ReadFile(perf)
	if err != nil {
		return err
	}
	script, _ := peerFiles.ReadFile("peer/run.sh") // Both are embedded.
	standIn, _ := peerFiles.ReadFile("peer/perf.c")
	if err := os.MkdirAll(filepath.Join(root, "perf"), 0o755); err != nil {
		return err
	}
	for name, data := range map[string][]byte{"run.sh": script, "perf.c": standIn, "perf/perf": program} {
		if err := os.WriteFile(filepath.Join(root, name), data, 0o755); err != nil {
			return err
		}
	}
	compile := exec.CommandContext(ctx, "gcc", "-g", "-O1", "-pthread", "-o", "bin/perf", "perf.c")
	compile.Dir = root
	if _, err := output(compile); err != nil {
		return err
	}
	_, err = goTool(ctx, "", "build", "-o", filepath.Join(root, "sideband", "perf"), "./cmd/sideband")
	return err
}

func listPeerTests(root, pattern string) (tests []string, err error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(root, "source", "tests", "shell"))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".sh") && wanted.MatchString(name) {
			tests = append(tests, name)
		}
	}
	if len(tests) == 0 {
		return nil, fmt.Errorf("no test matches %q", pattern)
	}
	return tests, nil
}

func runPeerOnHost(ctx context.Context, root string, runs []string, o options) (log string, err error) {
	if len(runs) == 0 {
		return "", nil
	}
	file, err := os.Create(filepath.Join(o.logs, "host.log"))
	if err != nil {
		return "", err
	}
	defer file.Close()
	script := `exec "$0/run.sh" "$@"`
	var attributes syscall.SysProcAttr
	if os.Geteuid() == 0 { // Perf mounts tracefs, and the tests leave files in /tmp.
		script = "mount -t tmpfs tmpfs /tmp && " + script
		attributes.Unshareflags = syscall.CLONE_NEWNS
	}
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", script, root}, runs...)...)
	cmd.SysProcAttr = &attributes
	var text strings.Builder
	cmd.Stdout = io.MultiWriter(file, &text)
	cmd.Stderr = os.Stderr
	fmt.Printf("running %d tests on this machine\n", len(runs)/len(peerTools))
	err = cmd.Run()
	return text.String(), err
}

func runPeerInGuest(ctx context.Context, g guest, root string, runs []string, o options) (log string, err error) {
	if len(runs) == 0 {
		return "", nil
	}
	if o.files, err = peerGuestFiles(ctx, root); err != nil {
		return "", err
	}
	o.shell = guestSetUp + "/peer/run.sh " + strings.Join(runs, " ")
	o.quiet = true
	s, err := fetch(ctx, g)
	if err != nil {
		return "", err
	}
	initramfs := filepath.Join(root, "guest.cpio")
	defer os.Remove(initramfs)
	if err := g.pack(ctx, initramfs, s, nil, nil, o); err != nil {
		return "", err
	}
	fmt.Printf("running %d tests in a guest\n", len(runs)/len(peerTools))
	bootErr := g.boot(ctx, s.kernel, initramfs, o)
	text, err := os.ReadFile(filepath.Join(o.logs, g.name+".log"))
	return string(text), errors.Join(bootErr, err)
}

// peerGuestFiles returns the host's files for the guest, by their paths there.
func peerGuestFiles(ctx context.Context, root string) (map[string]string, error) {
	const header = "/usr/include/stdc-predef.h"
	files := map[string]string{"/bin/sh": "/bin/sh", "/bin/bash": "/bin/bash", header: header}
	for _, name := range []string{"run.sh", "source", "bin/perf", "bin/ping", "perf/perf", "sideband/perf"} {
		files["/peer/"+name] = filepath.Join(root, name)
	}
	for _, name := range guestPrograms {
		path, err := exec.LookPath(name)
		if err != nil {
			return nil, err
		}
		files["/usr/bin/"+name] = path
	}
	// One test compiles the program that it probes.
	for name := range strings.FieldsSeq(`cc1 collect2 lto1 lto-wrapper liblto_plugin.so Scrt1.o crti.o crtn.o
		crtbeginS.o crtendS.o libc.so libc_nonshared.a libgcc.a libgcc_s.so libgcc_s.so.1`) {
		path, err := output(exec.CommandContext(ctx, "gcc", "-print-file-name="+name))
		if err != nil {
			return nil, err
		}
		if path = filepath.Clean(strings.TrimSpace(path)); filepath.IsAbs(path) {
			files[path] = path
		}
	}
	return files, nil
}
