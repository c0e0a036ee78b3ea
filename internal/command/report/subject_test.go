package report

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// The addresses of the symbols in the recordings below.
const (
	atMain = 0x400000 + iota*synthetic.FunctionSize
	atWork
	atTable
)

func program(t *testing.T, fields record.SampleType) *synthetic.Recording {
	event := synthetic.Faults(fields)
	if fields&record.SampleBranchStack != 0 {
		event.Attr.BranchSampleType = record.BranchAny
	}
	return synthetic.New(t, event).Add(synthetic.Comm(7, 1, "app")).Program(7, 2, atMain, "/app", "main", "work", "table")
}

func accesses(t *testing.T) string {
	const (
		hit    = 2 | 2<<5
		fromL1 = hit | 8<<5 | 2<<19 | (2|8)<<26
		fromL3 = hit | 64<<5 | 3<<33 | 16<<19 | 2<<24 | (4|16)<<26
	)
	r := program(t, record.SampleAddr|record.SampleDataSource|record.SampleWeightStruct)
	for i, a := range []struct{ addr, source, weight uint64 }{
		{atTable + 8, fromL1, 10 | 4<<32}, {atTable + 8, fromL1, 10 | 4<<32}, {0x9000, fromL3, 79}, {0, 0, 0},
	} {
		s := synthetic.Sample(7, uint64(10+i), atWork)
		s.Addr, s.DataSource, s.Weight = a.addr, a.source, a.weight
		r.Add(s)
	}
	return r.Write()
}

func branches(t *testing.T) string {
	s := synthetic.Sample(7, 10, atWork+0x20)
	s.Branches = []record.Branch{
		{From: atWork + 0x30, To: atWork + 0x10, Flags: 1 | 9<<4},
		{From: atWork + 0x30, To: atWork + 0x10, Flags: 2 | 9<<4},
		{From: atWork + 0x30, To: atWork + 0x10, Flags: 2 | 9<<4},
		{From: atMain + 4, To: atWork},
		{},
	}
	return program(t, record.SampleBranchStack).Add(s).Write()
}

func expectRows(t *testing.T, path, flags string, want ...string) testenv.Result {
	t.Helper()
	got := report(append([]string{"-i", path, "-g", "none"}, strings.Fields(flags)...)...)
	if diff := cmp.Diff(want, dataRows(got.Stdout)); diff != "" {
		t.Errorf("%s (-want +got):\n%s%s", flags, diff, got.Stderr)
	}
	return got
}

func TestAccessesWeighTheirLatency(t *testing.T) {
	path := accesses(t)
	got := expectRows(t, path, "--mem-mode",
		"1.00% N/A N/A [.] work app N/A N/A N/A N/A N/A N/A N/A",
		"20.00% 10 L1 hit [.] work app [.] table+0x8 app None L1 hit No N/A 4",
		"79.00% 79 L3 hit [.] work app [.] 0x0000000000009000 [unknown] HitM L2 miss Yes N/A N/A")
	if !strings.Contains(got.Stdout, "# Total weight : 100") || !strings.Contains(got.Stderr, "weigh 1 each: 1") {
		t.Error(got.Stdout, got.Stderr)
	}
	expectRows(t, path, "--mem-mode -s weight", "1.00% N/A", "20.00% 20", "79.00% 79")
	expectRows(t, path, "--no-children -s mem", "25.00% L3 hit", "25.00% N/A", "50.00% L1 hit")
}

func TestBranchesAreCounted(t *testing.T) {
	path := branches(t)
	expectRows(t, path, "-b", "25.00% app app [.] main [.] work N/A", "75.00% app app [.] work [.] work 9")
	expectRows(t, path, "-b -n -s mispredict,dso_to", "25.00% 1 N/A app", "25.00% 1 Y app", "50.00% 2 N app")
	expectRows(t, path, "-b -s +mispredict --percent-limit 30", "50.00% app app [.] work [.] work 9 N")
}

func TestBranchHistoryIsThePath(t *testing.T) {
	got := report("-i", branches(t), "--branch-history", "-g", "folded", "-s", "sym")
	want := "work +0x20;" + strings.Repeat("work +0x10;work +0x30;", 3) + "work +0x0;main +0x4\n"
	if !strings.Contains(got.Stdout, want) {
		t.Errorf("want %s in\n%s%s", want, got.Stdout, got.Stderr)
	}
}

func TestSubjectsAreRefused(t *testing.T) {
	path := program(t, 0).Write()
	for flags, want := range map[string]string{
		"-b": "no branch stacks", "--branch-history": "no branch stacks", "--mem-mode": "mem record",
		"-b --mem-mode": "only one of", "-b --children": "no callers", "--mem-mode --weight x": "own weights",
	} {
		got := report(append([]string{"-i", path}, strings.Fields(flags)...)...)
		if got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: status %d, want %q in %s", flags, got.Status, want, got.Stderr)
		}
	}
}

func expectPerfsRows(t *testing.T, path, flags string) {
	t.Helper()
	args := append([]string{"-f", "-i", path, "--stdio", "-n", "-g", "none", "--no-children"}, strings.Fields(flags)...)
	theirs := testenv.Try(t, exec.Command(testenv.Tool(t, "perf"), append([]string{"report"}, args...)...))
	want := dataRows(theirs.Stdout)
	for i := range want {
		want[i] = strings.TrimSuffix(want[i], " -") // perf adds an empty column of IPC to a branch's symbols.
	}
	if diff := cmp.Diff(want, dataRows(report(args...).Stdout)); diff != "" || len(want) == 0 {
		t.Errorf("%s %s (-perf +sideband):\n%s%s", filepath.Base(path), flags, diff, theirs.Stderr)
	}
}

func TestSubjectsEqualPerfs(t *testing.T) {
	testenv.NeedHost(t)
	expectPerfsRows(t, accesses(t), "--mem-mode -s snoop,tlb")
	dir := filepath.Join(testenv.Corpus(t), "perf_data_converter")
	expectPerfsRows(t, dir+"/perf.data.weight_struct", "--mem-mode -s local_weight,sym,dso,snoop,tlb,locked,blocked")
	expectPerfsRows(t, dir+"/perf.data.weight_struct", "--mem-mode -s weight")
	expectPerfsRows(t, dir+"/perf.data.branch_stack_spec", "-b -s dso_from,symbol_from,symbol_to")
	expectPerfsRows(t, dir+"/perf.data.branch_stack_spec", "-b -s dso_from,dso_to,mispredict")
}

func TestAVariableIsNamed(t *testing.T) {
	testenv.NeedHost(t)
	const source = `volatile char table[1 << 16] = {1}; int main(void) { table[0x8000] = 2; }`
	path := filepath.Join(t.TempDir(), "perf.data")
	sideband := testenv.Sideband(t)
	app := testenv.Compile(t, "table.c", source, "-O1")
	testenv.Run(t, sideband, "mem", "record", "-q", "-o", path, "-e", "page-faults:u", "-c", "1", app)
	got := testenv.Try(t, exec.Command(sideband, "mem", "report", "-i", path, "-s", "sym,symbol_daddr,mem"))
	isWrite := func(row string) bool { return strings.HasSuffix(row, " 1 [.] main [.] table+0x8000 N/A") }
	if !slices.ContainsFunc(dataRows(got.Stdout), isWrite) {
		t.Error(got.Stdout, got.Stderr)
	}
}
