package reading

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/perf"
)

type filterFlags struct {
	comms, dsos, symbols string
	pids, tids, cpus     string
	hideUnresolved       bool
}

func (f *filterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.comms, "comms", "c", "", "keep only these commands (a `list`, or file://PATH with one on each line)")
	flags.StringVarP(&f.dsos, "dsos", "d", "", "keep only these binaries and libraries (`list`)")
	flags.StringVarP(&f.symbols, "symbols", "S", "", "keep only these functions (`list`)")
	flags.StringVar(&f.pids, "pid", "", "keep only these processes (`list`)")
	flags.StringVar(&f.tids, "tid", "", "keep only these threads (`list`)")
	flags.StringVarP(&f.cpus, "cpu", "C", "", "keep only these CPUs (`list`)")
	flags.BoolVarP(&f.hideUnresolved, "hide-unresolved", "U", false, "keep only addresses that have a symbol")
}

// A set with no members lets everything through.
type set map[string]bool

func (s set) keeps(name string) bool { return len(s) == 0 || s[name] }

type filters struct {
	comms, dsos, symbols set
	pids, tids           set
	cpus                 *perf.CPUs
	hideUnresolved       bool
}

func (f *filterFlags) parse() (filters, error) {
	out := filters{hideUnresolved: f.hideUnresolved}
	for _, list := range []struct {
		text string
		into *set
	}{{f.comms, &out.comms}, {f.dsos, &out.dsos}, {f.symbols, &out.symbols}, {f.pids, &out.pids}, {f.tids, &out.tids}} {
		var err error
		if *list.into, err = parseSet(list.text); err != nil {
			return filters{}, err
		}
	}
	for _, ids := range []set{out.pids, out.tids} {
		for id := range ids {
			if n, err := strconv.Atoi(id); err != nil || strconv.Itoa(n) != id {
				return filters{}, cli.Usagef("%q is not a process or thread id", id)
			}
		}
	}
	if f.cpus != "" {
		cpus, err := perf.ParseCPUs(f.cpus)
		if err != nil {
			return filters{}, cli.Usagef("%w", err)
		}
		out.cpus = &cpus
	}
	return out, nil
}

const maxListFile = 16 << 20

func parseSet(list string) (set, error) {
	s := set{}
	for _, item := range splitNames(list) {
		names := []string{item}
		if path, ok := strings.CutPrefix(strings.TrimSpace(item), "file://"); ok {
			content, err := readList(path)
			if err != nil {
				return nil, err
			}
			names = strings.Split(strings.TrimPrefix(content, "\ufeff"), "\n")
		}
		for _, name := range names {
			if name = strings.TrimSpace(name); name != "" {
				s[name] = true
			}
		}
	}
	return s, nil
}

func readList(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxListFile+1))
	switch {
	case err != nil:
		return "", err
	case len(content) > maxListFile:
		return "", fmt.Errorf("%s is over the limit of %d MiB for a list of names", path, maxListFile>>20)
	case slices.Contains(content, 0), strings.TrimSpace(string(content)) == "":
		return "", fmt.Errorf("%s holds no names: save it as UTF-8 text with one on each line", path)
	}
	return string(content), nil
}

// splitNames splits at commas, but not at those in a C++ name's brackets.
func splitNames(list string) []string {
	var names []string
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case (c == '<' || c == '(') && !strings.HasSuffix(strings.TrimRight(list[:i], "<"), "operator"):
			depth++
		case (c == '>' || c == ')') && depth > 0:
			depth--
		case c == ',' && depth == 0:
			names, start = append(names, list[start:i]), i+1
		}
	}
	return append(names, list[start:])
}

func (f *filters) needThreads() bool { return len(f.pids) > 0 || len(f.tids) > 0 }
func (f *filters) needSymbols() bool { return len(f.symbols) > 0 || f.hideUnresolved }

func (f *filters) keepContext(c *aggregate.Context) bool {
	thread := !f.needThreads() || f.pids.keeps(strconv.Itoa(int(c.Thread.PID))) && f.tids.keeps(strconv.Itoa(int(c.Thread.TID)))
	return thread && f.comms.keeps(c.Comm)
}

func (f *filters) keepFrame(frame *stack.Frame) bool {
	if f.hideUnresolved && frame.Symbol == "" {
		return false
	}
	return f.dsos.keeps(frame.Object) && (len(f.symbols) == 0 || f.symbols[frame.Name()])
}

// Single returns the columns in which a filter leaves one value, and the comment
// lines that stand in for them.
func (p *Profile) Single(keys []aggregate.Key) (hidden []aggregate.Key, comments string) {
	f := &p.filters
	for _, key := range keys {
		names := map[aggregate.Key]set{aggregate.Comm: f.comms, aggregate.Object: f.dsos, aggregate.Symbol: f.symbols}[key]
		if len(names) != 1 {
			continue
		}
		for name := range names {
			hidden, comments = append(hidden, key), comments+"# "+key.String()+": "+safe.Text(name)+"\n"
		}
	}
	if len(hidden) == len(keys) {
		return nil, ""
	}
	return hidden, comments
}
