//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed init.sh
var initScript []byte

var errNoBoot = errors.New("the kernel did not boot")

// test runs g's share of the tests, or the shell command.
func (g guest) test(ctx context.Context, b *builder, o options) error {
	packages := slices.DeleteFunc(slices.Clone(b.packages), func(p testPackage) bool {
		return g.only != nil && len(o.packages) == 0 && !slices.Contains(g.only, path.Base(p.ImportPath))
	})
	s, err := fetch(ctx, g)
	if err != nil {
		return err
	}
	if err := b.compiled[g.arch](); err != nil {
		return err
	}
	initramfs := filepath.Join(b.tmp, g.name+".cpio")
	defer os.Remove(initramfs)
	if err := g.pack(ctx, initramfs, s, b, packages, o); err != nil {
		return err
	}
	// Nothing of ours has run yet, so a second boot hides no fault of ours.
	if err = g.boot(ctx, s.kernel, initramfs, o); errors.Is(err, errNoBoot) {
		fmt.Printf("%s: booting again, since %v\n", g.name, err)
		err = g.boot(ctx, s.kernel, initramfs, o)
	}
	return err
}

func (o options) live() bool { return o.verbose || o.shell != "" && !o.quiet }

func (g guest) pack(ctx context.Context, initramfs string, s system, b *builder, packages []testPackage, o options) error {
	f, err := os.Create(initramfs)
	if err != nil {
		return err
	}
	a := newArchive(f)
	a.file("/init", initScript)
	a.copy("/bin/busybox", s.busybox)
	if b != nil {
		a.copy("/usr/local/bin", b.programs(g.arch))
	}
	for name, source := range o.files {
		a.program(ctx, name, source)
	}
	for _, extra := range o.add {
		name, source, named := strings.Cut(extra, "=")
		if !named {
			name, source = path.Base(extra), extra
		}
		a.program(ctx, "/usr/local/bin/"+name, source)
	}
	if g.arch == "amd64" && slices.ContainsFunc(packages, testPackage.needsPython) {
		a.python(ctx)
	}
	environment := "terminal=" + g.terminal() + "\n"
	for _, setting := range append([]string{"SIDEBAND_TEST_GUEST=" + g.name}, o.env...) {
		environment += "export " + quote(setting) + "\n"
	}
	a.file("/environment", []byte(environment))
	for _, p := range packages {
		a.copy(p.guestBinary(), b.testBinary(g.arch, p))
		testdata := filepath.Join(p.Dir, "testdata")
		if _, err := os.Stat(testdata); err == nil {
			a.copy(path.Join(path.Dir(p.guestBinary()), "testdata"), testdata)
		}
	}
	a.file("/job", []byte(job(packages, o)))
	return errors.Join(a.close(), f.Close())
}

func (p testPackage) needsPython() bool { return path.Base(p.ImportPath) == "python" }

func (p testPackage) guestBinary() string {
	return path.Join("/src", p.ImportPath, path.Base(p.ImportPath)+".test")
}

// job returns the script that the guest runs. Its output is that of go test -v.
func job(packages []testPackage, o options) string {
	if o.shell != "" {
		return o.shell
	}
	script := fmt.Sprintf(`status=0
check() {
	cd "${2%%/*}"
	start=$(date +%%s) result='ok  '
	"$2" -test.v -test.short -test.timeout=%s -test.count=%d -test.run=%s || result=FAIL status=1
	printf '%%s\t%%s\t%%ss\n' "$result" "$1" $(($(date +%%s) - start))
}
`, o.timeout/2, o.count, quote(o.run))
	for _, p := range packages {
		script += fmt.Sprintf("check %s %s\n", quote(p.ImportPath), quote(p.guestBinary()))
	}
	return script + "exit $status\n"
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// boot runs the guest until it powers off, and prints the outcome.
func (g guest) boot(ctx context.Context, kernel, initramfs string, o options) error {
	logPath := filepath.Join(o.logs, g.name+".log")
	kernelLog := filepath.Join(o.logs, g.name+".kernel")
	file, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	args := g.qemu(kernel, initramfs, kernelLog)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var log strings.Builder
	cmd.Stdout = io.MultiWriter(&log, file)
	cmd.Stderr = os.Stderr
	if o.live() {
		cmd.Stdout = io.MultiWriter(cmd.Stdout, os.Stdout)
	}
	start := time.Now()
	err = cmd.Run()
	if state := cmd.ProcessState; state != nil && !o.live() {
		var report strings.Builder // printed in one piece, for another guest may end now too
		if !o.quiet {
			writeBrief(&report, log.String())
		}
		fmt.Printf("== %s: %s, using %s of CPU\n%s", g.name, time.Since(start).Round(time.Second),
			(state.UserTime() + state.SystemTime()).Round(time.Second), &report)
	}
	switch text := log.String(); {
	case ctx.Err() != nil:
		return fmt.Errorf("stopped (%w): see %s", ctx.Err(), logPath)
	case err != nil:
		return fmt.Errorf("%w (the guests need qemu-system-x86 and qemu-system-arm)", err)
	case strings.Contains(text, "guest: exit status 0\n"):
		return nil
	case strings.Contains(text, "guest: exit status"):
		return fmt.Errorf("failed: see %s", logPath)
	default:
		err = errNoBoot
		if text != "" {
			err = errors.New("the guest died")
		}
		messages, _ := os.ReadFile(kernelLog)
		return fmt.Errorf("%w. The end of %s:\n%s", err, kernelLog, messages[max(0, len(messages)-4096):])
	}
}
