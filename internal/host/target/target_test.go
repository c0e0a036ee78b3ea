package target

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	self := []string{strconv.Itoa(os.Getpid())}
	for _, test := range []struct {
		flags   Flags
		command bool
		kind    Kind
		notices int
	}{
		{Flags{}, true, Command, 0},
		{Flags{}, false, System, 0},
		{Flags{AllCPUs: true}, true, System, 0},
		{Flags{AllCPUs: true, CPUs: "0"}, true, CPUs, 0},
		{Flags{TIDs: self, AllCPUs: true}, true, Threads, 1},
		{Flags{PIDs: []string{self[0] + "\r\n" + self[0] + ", ", self[0]}, TIDs: self, CPUs: "0"}, false, Processes, 2},
	} {
		got, err := test.flags.Resolve(test.command)
		if err != nil || got.Kind != test.kind || len(got.Notices) != test.notices {
			t.Fatalf("%+v: got %+v, %v", test.flags, got, err)
		}
		if got.WholeCPUs() != (got.CPUs.Len() > 0) || (len(got.IDs) == 1) != got.Threads.Has(os.Getpid()) {
			t.Errorf("%+v: got %+v", test.flags, got)
		}
	}
	for want, flags := range map[string]Flags{
		"no such process":   {PIDs: []string{"2147483647"}},
		"no such thread":    {TIDs: []string{"2147483647"}},
		`"nginx" is not`:    {PIDs: []string{"nginx"}},
		`"0" is not`:        {PIDs: []string{"0"}},
		"the list is empty": {PIDs: []string{""}},
		"the online CPUs":   {CPUs: "0,4000"},
		"-C":                {CPUs: "x"},
	} {
		if _, err := flags.Resolve(true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", flags, err, want)
		}
	}
}

func TestExited(t *testing.T) {
	for _, kind := range []Kind{Processes, Threads} {
		first, second := exec.Command("sleep", "1000"), exec.Command("sleep", "1000")
		target := Target{Kind: kind}
		for _, cmd := range []*exec.Cmd{first, second} {
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			target.IDs = append(target.IDs, cmd.Process.Pid)
		}
		exited := target.Exited(t.Context())
		_ = first.Process.Kill()
		_ = first.Wait()
		select {
		case <-exited:
			t.Error("one of two has ended, and both are reported")
		default:
		}
		_ = second.Process.Kill()
		<-exited // while it is still a zombie
		_ = second.Wait()
	}
}

func TestCgroups(t *testing.T) {
	root := Cgroups(t.TempDir())
	for _, dir := range []string{"web/a", "web/bb", "db", "c++"} {
		if err := os.MkdirAll(filepath.Join(string(root), dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	describe := func(cgroups []Cgroup, err error) string {
		if err != nil {
			return err.Error()
		}
		var names []string
		for _, c := range cgroups {
			names = append(names, c.Name+"="+strings.TrimPrefix(c.Path, string(root)))
		}
		return strings.Join(names, " ") + ";"
	}
	for _, test := range [][2]string{
		{describe(root.Assign("db", 2)), "db=/db db=/db;"},
		{describe(root.Assign(", /web", 3)), "= /web=/web =;"},
		{describe(root.Assign(string(root)+"/db", 1)), string(root) + "/db=/db;"},
		{describe(root.Assign("db,web", 1)), "-G db,web has no event for cgroup web"},
		{describe(root.Assign("../"+filepath.Base(string(root)), 1)), "no cgroup"},
		{describe(root.Expand("web,/,c++")), "web=/web /= c++=/c++;"},
		{describe(root.Expand("web/a,web.*")), "web/a=/web/a web=/web web/bb=/web/bb;"},
		{describe(root.Expand("/web/b{2,3},^d")), "web/bb=/web/bb db=/db;"},
		{describe(root.Expand("b+")), "no cgroup matches"},
		{describe(root.Expand("(")), "cgroup pattern ("},
		{describe(root.Expand(",")), `"," names no cgroup`},
	} {
		if !strings.HasPrefix(test[0], test[1]) {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func FuzzLists(f *testing.F) {
	for _, seed := range []string{"1,2 3", "a{1,2},b", "/,^x$", "-1"} {
		f.Add(seed)
	}
	root := Cgroups(f.TempDir())
	f.Fuzz(func(t *testing.T, list string) {
		if ids, err := parseIDs(list); err == nil && (ids[0] <= 0 || !slices.IsSorted(ids)) {
			t.Errorf("ids %v", ids)
		}
		cgroups, _ := root.Expand(list)
		for _, c := range cgroups {
			if c.Path != string(root) {
				t.Errorf("%s is outside the hierarchy", c.Path)
			}
		}
	})
}
