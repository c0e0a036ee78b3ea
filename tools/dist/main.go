// Dist builds the release files into build/dist: static binaries, Debian packages
// and their checksums. One commit and one Go release always give the same bytes.
//
//	go run ./tools/dist [VERSION]
//	go run ./tools/dist binary PATH   # only this machine's binary
package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	out       = "build/dist"
	sizeLimit = 20_000_000
)

// A release is the version being built, and the time that its files get.
type release struct {
	version, epoch string
}

func main() {
	if err := build(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func build(args []string) error {
	if len(args) == 2 && args[0] == "binary" {
		return release{version: "0"}.compile(runtime.GOARCH, args[1])
	}
	commit, err := run([]string{"TZ=UTC"}, "git", "log", "-1", "--abbrev=12", "--date=format-local:%Y%m%d%H%M%S", "--format=%ct 0~git%cd.%h")
	if err != nil {
		return err
	}
	var r release
	r.epoch, r.version, _ = strings.Cut(strings.TrimSpace(commit), " ")
	if len(args) > 0 {
		r.version = strings.TrimPrefix(args[0], "v")
	}
	// dpkg-deb dates its files by this.
	if err := errors.Join(os.Setenv("SOURCE_DATE_EPOCH", r.epoch), os.RemoveAll(out)); err != nil {
		return err
	}
	var sums strings.Builder
	for _, arch := range []string{"amd64", "arm64"} {
		binary, deb := "sideband-linux-"+arch, "sideband_"+r.version+"_"+arch+".deb"
		if err := r.compile(arch, filepath.Join(out, binary)); err != nil {
			return err
		}
		if err := r.pack(arch, filepath.Join(out, binary), filepath.Join(out, deb)); err != nil {
			return err
		}
		for _, name := range []string{binary, deb} {
			data, err := os.ReadFile(filepath.Join(out, name))
			if err != nil {
				return err
			}
			if len(data) >= sizeLimit {
				return fmt.Errorf("%s has %d bytes, and must stay under %d", name, len(data), sizeLimit)
			}
			fmt.Printf("%s: %.1f MB\n", filepath.Join(out, name), float64(len(data))/1e6)
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), name)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func run(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return string(output), nil
}
