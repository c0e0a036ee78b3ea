//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errUnavailable = errors.New("not to be had from Debian")

// system is what a guest takes from Debian.
type system struct{ kernel, busybox string }

// fetch returns g's files from the cache, and downloads those that are not there.
func fetch(ctx context.Context, g guest) (system, error) {
	dir, unlock, err := lockCache("debian", g.suite+"-"+g.arch)
	if err != nil {
		return system{}, err
	}
	defer unlock()
	s := system{kernel: filepath.Join(dir, "vmlinuz-"+g.name), busybox: filepath.Join(dir, "busybox")}
	if _, err := os.Stat(s.kernel); err == nil {
		return s, nil
	}
	a := apt{dir: dir, arch: g.arch}
	if err := a.update(ctx, g.suite); err != nil {
		return system{}, err
	}
	names, err := a.run(ctx, dir, "apt-cache", "pkgnames", "linux-image-"+g.series)
	if err != nil {
		return system{}, err
	}
	// The kernel comes last, for its presence says that the guest is complete.
	if err := a.extract(ctx, "busybox-static", "bin/busybox", s.busybox); err != nil {
		return system{}, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	// An index may list a package that the mirror no longer has.
	err = fmt.Errorf("%s lists no linux-image-%s*", g.suite, g.series)
	candidates := g.releases(strings.Fields(names))
	for _, release := range candidates[:min(3, len(candidates))] {
		fmt.Printf("%s: fetching Linux %s\n", g.name, release)
		if err = a.extract(ctx, "linux-image-"+release, "boot/vmlinuz-"+release, s.kernel); err == nil {
			return s, nil
		}
	}
	return system{}, fmt.Errorf("%w: %w", errUnavailable, err)
}

// releases picks the kernels that will do for g out of package names, the best first.
func (g guest) releases(packages []string) []string {
	flavour := "-cloud-" + g.arch
	var found []string
	for _, name := range packages {
		if release := strings.TrimPrefix(name, "linux-image-"); strings.HasPrefix(release, g.series) && strings.HasSuffix(release, flavour) {
			found = append(found, release)
		}
	}
	digits := regexp.MustCompile(`\d+`)
	rank := func(release string) []int {
		numbers := []int{0}
		if release == g.prefer+flavour {
			numbers[0] = 1
		}
		for _, text := range digits.FindAllString(release, -1) {
			n, _ := strconv.Atoi(text)
			numbers = append(numbers, n)
		}
		return numbers
	}
	slices.SortFunc(found, func(a, b string) int { return slices.Compare(rank(b), rank(a)) })
	return found
}

// lockCache returns a folder of the user's cache, which is the caller's alone until unlock.
func lockCache(names ...string) (dir string, unlock func(), err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(cache, "sideband-guest", filepath.Join(names...))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil {
		return "", nil, errors.Join(err, f.Close())
	}
	return dir, func() { _ = f.Close() }, nil
}

// apt is an apt with sources, lists and an architecture of its own, so that it
// needs no privilege and leaves the machine's packages alone.
type apt struct{ dir, arch string }

func (a apt) run(ctx context.Context, workDir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = workDir
	for _, option := range []string{
		"Dir::Etc::SourceList=" + filepath.Join(a.dir, "sources.list"), "Dir::Etc::SourceParts=-",
		"Dir::State::Lists=" + filepath.Join(a.dir, "lists"), "Dir::State::status=/dev/null", "Dir::Cache=" + a.dir,
		"APT::Architecture=" + a.arch, "APT::Architectures=" + a.arch, "Acquire::Retries=3",
	} {
		cmd.Args = append(cmd.Args, "-o", option)
	}
	return output(cmd)
}

// update reads the indexes of a suite and its security updates, from the mirrors that the machine uses.
func (a apt) update(ctx context.Context, suite string) error {
	var sources strings.Builder
	for label, name := range map[string]string{"Debian": suite, "Debian-Security": suite + "-security"} {
		mirrors, err := output(exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: "+label))
		if err != nil {
			return err
		}
		if mirror, _, _ := strings.Cut(mirrors, "\n"); mirror != "" {
			fmt.Fprintf(&sources, "deb [target=Packages] %s %s main\n", mirror, name)
		}
	}
	if sources.Len() == 0 {
		return errors.New("apt knows no Debian mirror: run apt-get update")
	}
	if err := os.MkdirAll(filepath.Join(a.dir, "lists", "partial"), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(a.dir, "sources.list"), []byte(sources.String()), 0o644); err != nil {
		return err
	}
	// One of the two suites may be retired before the other, which is then enough.
	if _, err := a.run(ctx, a.dir, "apt-get", "update"); err != nil {
		fmt.Println(err)
	}
	return nil
}

// extract downloads a package and saves one of its files as dest.
func (a apt) extract(ctx context.Context, name, file, dest string) error {
	tmp, err := os.MkdirTemp(a.dir, "download")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	if _, err := a.run(ctx, tmp, "apt-get", "download", name); err != nil {
		return err
	}
	unpack := exec.CommandContext(ctx, "sh", "-c", `dpkg-deb --fsys-tarfile ./*.deb | tar -x --occurrence "./$0"`, file)
	unpack.Dir = tmp
	if _, err := output(unpack); err != nil {
		return err
	}
	return os.Rename(filepath.Join(tmp, file), dest)
}

// output runs cmd, and puts its standard error in the error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args[:min(3, len(cmd.Args))], " "), err, stderr.Bytes())
	}
	return string(out), nil
}
