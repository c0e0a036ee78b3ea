package unwind

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// spell writes a source as readelf does, or "" where the two need not agree.
func (s *source) spell(names []string) string {
	switch s.method {
	case atCFA:
		return fmt.Sprintf("c%+d", s.offset)
	case isRegister:
		return fmt.Sprintf("%s%+d", names[s.from], s.offset)
	case atExpression, isExpression:
		return "exp"
	default:
		return ""
	}
}

func TestRulesAgreeWithReadelf(t *testing.T) {
	testenv.NeedHost(t)
	arm64Names := make([]string, registerCount)
	for i := range arm64Names {
		arm64Names[i] = "x" + strconv.Itoa(i)
	}
	arm64Names[arm64SP] = "sp"
	for path, names := range map[string][]string{
		"/usr/lib/x86_64-linux-gnu/libc.so.6":  strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip"),
		"/usr/aarch64-linux-gnu/lib/libc.so.6": arm64Names,
	} {
		file, err := elf.Open(path)
		if err != nil {
			t.Skipf("needs %s", path)
		}
		defer file.Close()
		section := func(name string) Section {
			data, _ := file.Section(name).Data()
			return Section{file.Section(name).Addr, data}
		}
		listing := testenv.Try(t, exec.Command(testenv.Tool(t, "readelf"), "-wNF", path)).Stdout
		for _, header := range []Section{section(".eh_frame_hdr"), {}} {
			compareRules(t, NewTable(Binary{Machine: file.Machine, Frames: section(".eh_frame"), FramesHeader: header}), listing, names)
		}
	}
}

func compareRules(t *testing.T, table *Table, listing string, names []string) {
	var columns []string
	var end uint64
	rows := 0
	lines := strings.Split(listing, "\n")
	for i, line := range lines {
		words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word[0] == '(' })
		if _, last, ok := strings.Cut(line, ".."); ok || strings.Contains(line, "CIE") {
			end, _ = strconv.ParseUint(last, 16, 64)
		} else if len(words) > 0 && words[0] == "LOC" {
			columns = words
		}
		if len(words) != len(columns) || len(words) < 2 || len(words[0]) != 16 || strings.HasPrefix(lines[i+1], words[0]) {
			continue
		}
		addr, _ := strconv.ParseUint(words[0], 16, 64)
		r := table.rule(place{offset: addr})
		if addr >= end || r.kind == outermost && words[len(words)-1] == "u" {
			continue
		}
		got := map[string]string{"CFA": r.cfa.spell(names), "ra": r.pc.spell(names)}
		for _, s := range r.restores {
			got[names[s.to]] = s.spell(names)
		}
		for i, want := range words {
			if i == 1 || i > 1 && columns[i][0] != 'v' && (want[0] == 'c' || want == "exp" || got[columns[i]] != "" && got[columns[i]][0] == 'c') {
				if got[columns[i]] != want {
					t.Fatalf("at %#x, %s is %q; readelf has %q", addr, columns[i], got[columns[i]], want)
				}
			}
		}
		rows++
	}
	if rows < 10_000 {
		t.Errorf("compared only %d rows", rows)
	}
}

func TestFunctionsAreTheSameWithAnyHeader(t *testing.T) {
	file, err := elf.Open("/usr/lib/x86_64-linux-gnu/libc.so.6")
	if err != nil {
		t.Skipf("needs the C library of amd64: %v", err)
	}
	defer file.Close()
	section := func(name string) Section {
		data, _ := file.Section(name).Data()
		return Section{file.Section(name).Addr, data}
	}
	frames, header := section(".eh_frame"), section(".eh_frame_hdr")
	want := Functions(file.Machine, frames, Section{})
	if len(want) < 1000 {
		t.Fatalf("only %d functions", len(want))
	}
	const head = 12 // bytes before the table
	damaged := slices.Clone(header.Data)
	clear(damaged[head+800:])
	for name, h := range map[string]Section{
		"whole":         header,
		"cut short":     {header.Addr, header.Data[:len(header.Data)/2]},
		"of other data": {header.Addr + 16, header.Data},
		"damaged":       {header.Addr, damaged},
	} {
		if got := Functions(file.Machine, frames, h); !slices.Equal(got, want) {
			t.Errorf("a header that is %s gives %d functions, want %d", name, len(got), len(want))
		}
	}
}
