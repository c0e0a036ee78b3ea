package pinned

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// run returns all that a command did, as text. The command is split at spaces, and may end in "< FILE" to read a pipe.
func run(t *testing.T, program, dir, command string, procs int) string {
	t.Helper()
	words, input, piped := strings.Cut(command, " < ")
	cmd := exec.CommandContext(t.Context(), program, strings.Fields(words)...)
	cmd.Args[0] = "sideband"
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir, "TZ=UTC", "PERF_CONFIG=" + os.DevNull, fmt.Sprint("GOMAXPROCS=", procs)}
	if piped {
		data, err := os.ReadFile(filepath.Join(dir, input))
		check(t, err)
		cmd.Stdin = bytes.NewReader(data)
	}
	result := testenv.Try(t, cmd)

	text := result.Stdout
	if strings.Contains(command, "--to pprof") && result.Status == 0 {
		text = pprofText(t, text)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n[no final newline]\n"
	}
	for line := range strings.Lines(result.Stderr) {
		text += "[stderr] " + line
	}
	if result.Status != 0 {
		text += fmt.Sprintf("[status %d]\n", result.Status)
	}
	return text
}

// pprofText gives a line for each field of a profile. The compressed bytes would depend on Go's version.
func pprofText(t *testing.T, compressed string) string {
	const (
		varint      = 0 // the wire type of a number; all else in a profile has a length
		stringTable = 6
	)
	unzipped, err := gzip.NewReader(strings.NewReader(compressed))
	check(t, err)
	data, err := io.ReadAll(unzipped)
	check(t, err)

	var text strings.Builder
	for rest := bytes.NewBuffer(data); rest.Len() > 0; {
		key, err := binary.ReadUvarint(rest)
		check(t, err)
		value, err := binary.ReadUvarint(rest)
		check(t, err)
		switch field := key >> 3; {
		case key&7 == varint:
			fmt.Fprintf(&text, "%d: %d\n", field, value)
		case field == stringTable:
			fmt.Fprintf(&text, "%d: %q\n", field, rest.Next(int(value)))
		default:
			fmt.Fprintf(&text, "%d: %x\n", field, rest.Next(int(value)))
		}
	}
	return text.String()
}
