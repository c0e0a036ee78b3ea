package synth

import (
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// fake returns a machine made of the given files, on which a file's build id is its content.
func fake(t *testing.T, files map[string]string) *System {
	t.Helper()
	s := New(Options{Root: t.TempDir(), BuildID: func(f *os.File) ([]byte, error) { return io.ReadAll(f) }})
	for name, content := range files {
		write(t, s.path(name), content)
	}
	return s
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func collect(t *testing.T, records iter.Seq2[record.Record, error]) (all []record.Record) {
	t.Helper()
	for r, err := range records {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

func check[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestProcessWhoseMainThreadExited(t *testing.T) {
	s := fake(t, map[string]string{
		"proc/20/status":       "Name:\tx\nTgid:\t20\nPPid:\t1\n",
		"proc/7/status":        "Name:\tx\nTgid:\t20\nPPid:\t1\n",
		"proc/20/task/20/comm": "main\n",
		"proc/20/task/20/maps": "",
		"proc/20/task/7/comm":  "a name: much too long\n",
		"proc/20/task/7/maps": "1000-3000 r-xp 00002000 fe:01 5    /a b\\012c (deleted)\n" +
			"3000-4000 rw-p 00000000 00:00 0    [heap]\n" +
			"5000-6000 rwxs 00000000 00:00 0 \n",
	})
	check(t, []record.Record{
		&record.Fork{PID: 20, TID: 20, ParentPID: 1, ParentTID: 1, Existing: true},
		&record.Comm{PID: 20, TID: 20, Name: "main"},
		&record.Fork{PID: 20, TID: 7, ParentPID: 20, ParentTID: 20, Existing: true},
		&record.Comm{PID: 20, TID: 7, Name: "a name: much to"},
		&record.Mmap{Mode: record.ModeUser, PID: 20, TID: 20, Addr: 0x1000, Len: 0x2000, FileOffset: 0x2000, Path: "/a b\nc (deleted)", Major: 0xfe, Minor: 1, Inode: 5, Prot: 5, Flags: 2},
		&record.Mmap{Mode: record.ModeUser, PID: 20, TID: 20, Addr: 0x5000, Len: 0x1000, Path: "//anon", Prot: 7, Flags: 1},
	}, collect(t, s.Threads([]int{7, 99})))
}

func TestBuildIDIsNeverAnotherFiles(t *testing.T) {
	s := fake(t, map[string]string{"proc/1/root/bin/app": "in the container", "bin/app": "outside"})
	var stat syscall.Stat_t
	if err := syscall.Stat(s.path("proc/1/root/bin/app"), &stat); err != nil {
		t.Fatal(err)
	}
	check(t, "in the container", string(s.BuildID(&record.Mmap{TID: 1, Path: "/bin/app", Inode: stat.Ino})))
	check(t, "", string(s.BuildID(&record.Mmap{TID: 1, Path: "/bin/app", Inode: 1 << 60})))
}

func TestIsKernel(t *testing.T) {
	s := fake(t, map[string]string{
		"proc/kallsyms": "1000 T _stext\n1000 T _text\n1010 T f\n9000 T _etext\na000 D _edata\n",
		"proc/iomem":    "  00001000-00007fff : Kernel code\n",
	})
	for span, want := range map[[2]uint64]bool{
		{0x1000, 0x8000}: true, {0x1000, 0x9000}: true, {0x1000, 0xa000}: true,
		{0x1000, 0x1010}: false, {0x1000, 0x9100}: false, {0x2000, 0x9000}: false,
	} {
		m := &record.Mmap{Addr: span[0], FileOffset: span[0], Len: span[1] - span[0], Path: "[kernel.kallsyms]_text"}
		if got := s.IsKernel(m); got != want {
			t.Errorf("%#x: got %v", span, got)
		}
	}
}

func TestKernel(t *testing.T) {
	files := map[string]string{
		"proc/kallsyms": "0000000000000000 A fixed_percpu_data\nffff000000001000 T _stext\nffff000000001000 T _text\n" +
			"ffff000000001010 T f\nffff000000009000 T _etext\n",
		"proc/modules": "b 8192 0 - Live 0xffff000000021000\na 65536 1 b, Live 0xffff000000020000 (O)\n",
	}
	for iomem, size := range map[string]uint64{"  00000000-00000000 : Kernel code\n": 0x8000, "  00001000-00007fff : Kernel code\n": 0x7000} {
		files["proc/iomem"] = iomem
		got, err := New(Options{Root: fake(t, files).options.Root}).Kernel()
		if err != nil {
			t.Fatal(err)
		}
		check(t, []*record.Mmap{
			{Mode: record.ModeKernel, PID: -1, Addr: 0xffff000000001000, Len: size, FileOffset: 0xffff000000001000, Path: "[kernel.kallsyms]_text", Short: true},
			{Mode: record.ModeKernel, PID: -1, Addr: 0xffff000000020000, Len: 0x1000, Path: "[a]", Short: true},
			{Mode: record.ModeKernel, PID: -1, Addr: 0xffff000000021000, Len: 0x2000, Path: "[b]", Short: true},
		}, got)
	}

	files["proc/kallsyms"] = "0000000000000000 T _text\n0000000000000000 T _stext\n"
	if _, err := fake(t, files).Kernel(); !errors.Is(err, object.ErrHidden) {
		t.Errorf("with hidden addresses: %v", err)
	}
}

func TestThisProcess(t *testing.T) {
	code := uint64(reflect.ValueOf(TestThisProcess).Pointer())
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var path string
	var namespaces []record.Namespace
	for _, r := range collect(t, New(Options{Namespaces: true}).Threads([]int{os.Getpid()})) {
		switch r := r.(type) {
		case *record.Mmap:
			if code-r.Addr < r.Len {
				path = r.Path
			}
		case *record.Namespaces:
			namespaces = r.Links
		}
	}
	check(t, self, path)
	link, _ := os.Readlink("/proc/self/ns/mnt")
	check(t, link, "mnt:["+strconv.FormatUint(namespaces[5].Inode, 10)+"]")
}

func TestCgroups(t *testing.T) {
	var paths []string
	for r := range Cgroups(fake(t, map[string]string{"a/b/cgroup.procs": ""}).path()) {
		paths = append(paths, r.(*record.Cgroup).Path)
	}
	slices.Sort(paths)
	check(t, []string{"/", "/a", "/a/b"}, paths)
}

func FuzzParseMapping(f *testing.F) {
	f.Add("1000-3000 r-xp 00002000 fe:01 5    /a b")
	f.Add("5000-6000 rwxs 00000000 00:00 0")
	f.Fuzz(func(t *testing.T, line string) {
		if m, ok := parseMapping(line); ok && (m.Len == 0 || m.Path == "") {
			t.Errorf("%q gave %+v", line, m)
		}
	})
}
