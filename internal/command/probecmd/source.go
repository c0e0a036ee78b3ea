package probecmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

var errNoVMLinux = errors.New("no vmlinux was found for the running kernel. Install its debug package, or give -k FILE")

// openSource returns the DWARF of the program or the kernel. It is read once, and run closes it.
func (o *options) openSource() (_ *probe.Source, err error) {
	if o.source != nil {
		return o.source, nil
	}
	if o.module != "" {
		return nil, errors.New("sideband does not read the DWARF of modules. Give a function and an offset")
	}
	path := cmp.Or(o.program, o.vmlinux)
	if path == "" {
		path = object.RunningVMLinux()
	}
	if path == "" {
		return nil, errNoVMLinux
	}
	if o.source, err = probe.OpenSource(path, o.program == ""); err != nil {
		return nil, err
	}
	if table := object.UnwindingOfImage(o.source.Image()); table != nil {
		o.source.Frames = table.FrameAddress
	}
	return o.source, nil
}

// checkVMLinux refuses another kernel's file, whose offsets would fall inside the running one's instructions.
func checkVMLinux(path string) error {
	id, err := object.KernelBuildID()
	if len(id) == 0 {
		return errors.Join(errors.New("the running kernel has no build id to check -k against"), err)
	}
	m, err := elffile.Open(path, string(id))
	if err != nil {
		return fmt.Errorf("-k must name the running kernel: %w", err)
	}
	return m.Close()
}

// showLines prints source in perf's layout, with a number before each line that can be probed.
func (o *options) showLines(cmd *cobra.Command) error {
	point, last, err := parseLines(o.lines)
	if err != nil {
		return cli.Usagef("%s%v", asPerf("Semantic error: ", ""), err)
	}
	source, err := o.openSource()
	if err != nil {
		return err
	}
	l, err := source.Lines(point)
	if err != nil {
		return err
	}
	first, title := max(1, point.Line), l.File
	if l.Function != "" {
		first, title = point.Line, point.Name+"@"+l.File
	}
	i, _ := slices.BinarySearch(l.Lines, first)
	if i == len(l.Lines) || l.Lines[i] > last {
		return fmt.Errorf("no line of %s can be probed", o.lines)
	}
	if last == math.MaxInt {
		const linesAfter = 3
		last = l.Lines[len(l.Lines)-1] + linesAfter
	}
	text, err := readLines(l.File, o.sourceDir, l.Base+min(last, math.MaxInt32))
	if err != nil {
		cli.Noticef(cmd, "showing only the lines' numbers: %v\nGive the source's folder with -s", err)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	fmt.Fprintf(out, "<%s:%d>\n", safe.Text(title), first)
	index := func(n int) int { return max(0, l.Base+n-1) } // Assembly gives a function no first line.
	for n := first; n <= last && index(n) < len(text); n++ {
		number := ""
		if _, found := slices.BinarySearch(l.Lines, n); found {
			number = fmt.Sprint(n)
		}
		fmt.Fprintf(out, "%7s  %s\n", number, text[index(n)])
	}
	for _, n := range l.Lines[i:] {
		if n <= last && index(n) >= len(text) {
			fmt.Fprintf(out, "%7d\n", n)
		}
	}
	return out.Flush()
}

// readLines returns the first lines of a source file, safe to print. In a folder, it tries ever less of the path.
func readLines(path, folder string, count int) (lines []string, err error) {
	if folder != "" {
		for parts := strings.Split(path, "/"); len(parts) > 0; parts = parts[1:] {
			if lines, err := readLines(filepath.Join(folder, filepath.Join(parts...)), "", count); err == nil {
				return lines, nil
			}
		}
		return nil, fmt.Errorf("%s is not in %s", path, folder)
	}
	file, info, err := elffile.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	scanner := bufio.NewScanner(io.LimitReader(file, info.Size()))
	for len(lines) < count && scanner.Scan() {
		cells := strings.Split(scanner.Text(), "\t")
		for i, cell := range cells {
			cells[i] = safe.Text(cell)
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	return lines, scanner.Err()
}

// showVariables prints, in perf's layout, what a probe can fetch at each place of some points.
func (o *options) showVariables(cmd *cobra.Command) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, text := range o.variables {
		text = strings.TrimSpace(text)
		point, _, err := parsePoint(text)
		if err != nil {
			return cli.Usagef("%s%v", asPerf("Semantic error: ", ""), err)
		}
		source, err := o.openSource()
		if err != nil {
			return err
		}
		sites, err := source.Variables(point, o.externs)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Available variables at %s\n", safe.Text(text))
		for _, site := range sites {
			fmt.Fprintf(out, "\t@<%s+%d>\n\t\t%s\n", safe.Text(site.Function), site.Offset,
				cmp.Or(strings.Join(o.variableLines(site), "\n\t\t"), "(No matched variables)"))
		}
	}
	return out.Flush()
}

func (o *options) variableLines(site probe.Site) (lines []string) {
	for _, v := range site.Variables {
		line := safe.Text(v.Type) + "\t" + v.Name
		var ranges []string
		for _, r := range v.Ranges {
			ranges = append(ranges, fmt.Sprintf("%d-%d", r[0], r[1]))
		}
		where := fmt.Sprintf("\t@<%s+[%s]>", safe.Text(site.Function), strings.Join(ranges, ","))
		switch {
		case !v.Available && o.ranges && ranges != nil:
			line = "[INV]\t" + line + where
		case !v.Available:
			continue
		case o.ranges && v.Global:
			line = "[EXT]\t" + line
		case o.ranges:
			line = "[VAL]\t" + line + where
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}
