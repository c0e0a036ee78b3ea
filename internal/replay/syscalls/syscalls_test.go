package syscalls

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func newTable(t testing.TB, arch string) *Table {
	t.Helper()
	table, err := NewTable(arch)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func (t *Table) named(name string) *Spec {
	return t.Specs[slices.IndexFunc(t.Specs, func(s *Spec) bool { return s.Name == name })]
}

func TestNumbersAndFlagsOfEachArchitecture(t *testing.T) {
	for arch, want := range map[string]struct {
		openat    int32
		directory uint64
	}{"x86_64": {257, 0x10000}, "aarch64": {56, 0x4000}, runtime.GOARCH: {unix.SYS_OPENAT, unix.O_DIRECTORY}} {
		table := newTable(t, arch)
		s := table.Spec(want.openat, false)
		got := s.Name + " " + string(s.Args[2].Names.Append(nil, want.directory|unix.O_RDWR|1<<30))
		if got != "openat RDWR|DIRECTORY|0x40000000" || !table.Spec(want.openat, true).Unknown {
			t.Errorf("%s: %s", arch, got)
		}
	}
	if _, err := NewTable("s390x"); err == nil {
		t.Error("another architecture's calls got names")
	}
}

func TestPercentilesAreWithinASixteenth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var sum Sum
		durations := make([]uint64, 1+random.IntN(300))
		for i := range durations {
			durations[i] = random.Uint64N(1 << random.IntN(41))
			sum.Add(durations[i], false)
		}
		slices.Sort(durations)
		for _, share := range []float64{0.5, 0.9, 0.99} {
			want := durations[int(math.Ceil(share*float64(len(durations))))-1]
			if got := sum.Percentile(share); max(got, want)-min(got, want) > want/16 {
				t.Fatalf("percentile %v is %d, want %d", share, got, want)
			}
		}
	}
}

func TestFilesFollowTheCalls(t *testing.T) {
	table := newTable(t, "amd64")
	var files Files
	var time uint64
	var losses uint32
	call := func(pid int32, name string, result int64, path string, values ...uint64) *Call {
		time++
		c := &Call{Spec: table.named(name), Start: time, Value: result, Copied: true, Losses: losses}
		c.Copies = []Copy{{Arg: 1, Data: []byte(path)}}
		copy(c.Values[:], values)
		files.Follow(pid, c)
		return c
	}
	expect := func(when string, pid int32, want ...string) {
		t.Helper()
		for i := range want {
			if got := call(pid, "read", 0, "", uint64(3+i)).Files[0]; got != want[i] {
				t.Errorf("%s, descriptor %d of process %d is %q, want %q", when, 3+i, pid, got, want[i])
			}
		}
	}
	call(1, "openat", 3, "/etc", 0, 1, unix.O_CLOEXEC)
	call(1, "openat", 4, "hosts", 3, 1)
	call(1, "fcntl", 5, "", 3, unix.F_DUPFD)
	call(1, "openat", 6, "orphan", 9, 1)
	expect("at first", 1, "/etc", "/etc/hosts", "/etc", "")
	files.Fork(1, 2)
	call(2, "execve", 0, "")
	call(2, "close_range", 0, "", 5, 9)
	expect("after an exec", 2, "", "/etc/hosts", "")

	// Another thread's close began before this open, and returns after it.
	late := &Call{Spec: table.named("close"), Start: time, Values: [6]uint64{4}, Copied: true}
	call(1, "openat", 4, "/new", 0, 1)
	files.Follow(1, late)
	expect("after a race", 1, "/etc", "/new")
	if late.Files[0] != "" {
		t.Errorf("the close is of %s, which was opened later", late.Files[0])
	}
	const noFollow = 0x20000
	call(1, "openat", 4, "ssl", 3, 1, noFollow)
	call(1, "openat", 4, "..", 4, 1)
	call(1, "openat", 5, "link", 3, 1)
	call(1, "openat", 5, "..", 5, 1)
	expect("after going up", 1, "/etc", "/etc", "/etc/link/..")
	losses++
	expect("after a loss", 1, "", "")
}

func TestSocketAddresses(t *testing.T) {
	for data, want := range map[string]string{
		"\x02\x00\x00\x50\x7f\x00\x00\x01":                           "127.0.0.1:80",
		"\x0a\x00\x01\xbb" + string(make([]byte, 4+15)) + "\x01\x00": "[::1]:443",
		"\x01\x00/run/x\x00junk":                                     "/run/x",
		"\x01\x00\x00name":                                           "@name",
		"\x02\x00\x00":                                               "family 2",
	} {
		if got := SocketAddress([]byte(data)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestListsOfNames(t *testing.T) {
	table := newTable(t, "amd64")
	for list, want := range map[string][]string{
		" Read, OPEN* ": {"read", "open", "openat"},
		"!read,open":    {"openat", "close"},
		"open*,!openat": {"open"},
	} {
		var f Filter
		if err := f.Choose(table, []string{list}); err != nil {
			t.Fatal(err)
		}
		got := slices.DeleteFunc([]string{"read", "open", "openat", "close"}, func(name string) bool {
			return !f.KeepsName(table.named(name))
		})
		if !slices.Equal(got, want) {
			t.Errorf("%q keeps %v", list, got)
		}
	}
}
