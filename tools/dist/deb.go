package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command"
)

// files holds a package's contents by their paths.
type files map[string][]byte

const control = `Package: sideband
Version: %s
Architecture: %s
Maintainer: The Sideband Authors
Suggests: libcap2-bin
Section: devel
Priority: optional
Description: count and profile on Linux, with perf's commands and files
 One static binary that counts events, records and reports profiles,
 shares hardware counters through BPF, and profiles BPF programs.
`

func (r release) pack(arch, binary, deb string) (err error) {
	contents := files{"DEBIAN/control": fmt.Appendf(nil, control, r.version, arch)}
	root := command.New("sideband")
	err = errors.Join(
		contents.copy("usr/bin/sideband", binary),
		contents.copy("usr/share/doc/sideband/copyright", "LICENSE"),
		contents.copy("usr/share/doc/sideband/README.md", "README.md"),
		contents.copy("usr/share/doc/sideband/docs", "docs"),
		contents.copy(".", "packaging"),
		contents.addCompletions(root),
		contents.addManual(root, r.version),
	)
	if err != nil {
		return err
	}
	tree, err := os.MkdirTemp("", "sideband-deb")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tree)) }()
	if err := contents.write(filepath.Join(tree, "root")); err != nil {
		return err
	}
	_, err = run(nil, "dpkg-deb", "--root-owner-group", "-Zgzip", "--build", filepath.Join(tree, "root"), deb)
	return err
}

// copy adds a file, or all those below a folder.
func (f files) copy(to, from string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
			f[filepath.Join(to, strings.TrimPrefix(path, from))], err = os.ReadFile(path)
		}
		return err
	})
}

func (f files) addCompletions(root *cobra.Command) error {
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true))
	f["usr/share/bash-completion/completions/sideband"] = bash.Bytes()
	f["usr/share/zsh/vendor-completions/_sideband"] = zsh.Bytes()
	f["usr/share/fish/vendor_completions.d/sideband.fish"] = fish.Bytes()
	return err
}

func (f files) write(root string) error {
	defer syscall.Umask(syscall.Umask(0o022)) // the builder's would change the modes
	for name, data := range f {
		path, mode := filepath.Join(root, name), fs.FileMode(0o644)
		if filepath.Dir(name) == "usr/bin" {
			mode = 0o755
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, mode)); err != nil {
			return err
		}
	}
	return nil
}
