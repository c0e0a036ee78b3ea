package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// growth measures how memory follows the samples, and the distinct stacks.
func (b *bench) growth() error {
	const million = 1_000_000
	for name, size := range map[string][2]int{"few.data": {million, 1000}, "many.data": {10 * million, 1000}, "varied.data": {million, million}} {
		if err := b.generate(name, size[0], size[1]); err != nil {
			return err
		}
	}
	fmt.Printf("\n%-30s %21s %21s %29s\n", "Growth", "1M samples, 1K stacks", "10M samples", "1M distinct stacks")
	for _, row := range []struct {
		name, args string
		most       int64 // bytes for a million stacks, if there is a goal
	}{
		{"report", "report --stdio", 375e6},
		{"flame", "flame -o page.html", 550e6},
		{"folded", "convert --to folded", 625e6},
		{"pprof", "convert --to pprof -o /dev/null", 0},
		{"firefox", "convert --to firefox", 0},
	} {
		var costs [3]cost
		for i, file := range []string{"few.data", "many.data", "varied.data"} {
			var err error
			if costs[i], err = measure(b.command(b.sideband, append(strings.Fields(row.args), "-i", file)...)); err != nil {
				return err
			}
		}
		larger := float64(costs[1].peak) / float64(costs[0].peak)
		fmt.Printf("  %-28s %v %v %6.2fx %v", row.name, costs[0], costs[1], larger, costs[2])
		fmt.Print("  ", b.verdict("1.4x", larger <= 1.4))
		if row.most > 0 {
			fmt.Print(", ", b.verdict(fmt.Sprintf("%d MB", row.most/1e6), costs[2].peak <= row.most))
		}
		fmt.Println()
	}
	page, err := os.Stat(filepath.Join(b.dir, "page.html"))
	if err != nil {
		return err
	}
	const largestPage = 10e6 // bytes
	verdict := b.verdict(fmt.Sprintf("%g MB", largestPage/1e6), page.Size() <= largestPage)
	fmt.Printf("  the page of a million stacks has %.1f MB  %s\n", float64(page.Size())/1e6, verdict)
	return nil
}

const functions, functionSize, codeBase = 3000, 64, 1 << 20

// generate writes samples of some stacks, 8 to 24 deep. Each function calls one of eight others.
func (b *bench) generate(name string, samples, stacks int) (err error) {
	f, err := os.Create(filepath.Join(b.dir, name))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	attr := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 100_000, Flags: record.FlagSampleIDAll,
		SampleType: record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCallchain,
	}
	w, err := perfdata.NewWriter(f, []perfdata.Event{{Name: "cpu-clock", Attr: attr}}, perfdata.Header{}, perfdata.Options{})
	if err != nil {
		return err
	}
	err = describeProgram(w)
	sample := record.Sample{Stamp: record.Stamp{PID: 1, TID: 1}, Mode: record.ModeUser}
	for i := 0; i < samples && err == nil; i++ {
		sample.Callchain = appendStack(append(sample.Callchain[:0], record.ContextUser), uint64(i%stacks))
		sample.IP = sample.Callchain[1]
		sample.Time += attr.SamplePeriod
		err = w.WriteRecord(&sample)
		if i%1000 == 0 {
			err = errors.Join(err, w.EndRound())
		}
	}
	return errors.Join(err, w.Close())
}

func describeProgram(w *perfdata.Writer) error {
	note := perfdata.Symbols{Source: perfdata.FromFile, Path: "/generated", BuildID: []byte("twenty bytes of id..")}
	for i := range uint64(functions) {
		note.List = append(note.List, perfdata.Symbol{Name: fmt.Sprint("function_", i), Start: i * functionSize, End: (i + 1) * functionSize})
	}
	mapping := &record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: codeBase, Len: functions * functionSize, Path: note.Path, BuildID: note.BuildID}
	return errors.Join(w.AddSymbols(note), w.WriteRecord(&record.Comm{PID: 1, TID: 1, Name: "generated"}), w.WriteRecord(mapping))
}

func appendStack(chain []uint64, seed uint64) []uint64 {
	random := rand.NewPCG(seed, 1)
	start := len(chain)
	function := uint64(0)
	for range 8 + random.Uint64()%17 {
		chain = append(chain, codeBase+function*functionSize+8)
		function = (function*31 + 1 + random.Uint64()%8) % functions
	}
	slices.Reverse(chain[start:])
	return chain
}
