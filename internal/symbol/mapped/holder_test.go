package mapped

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// noProcess is above any id that the kernel gives.
const noProcess = 1 << 23

// mapping returns the record of a process that has mapped a file, and has ended since.
func (f *folder) mapping(pid int32, path string) *record.Mmap {
	var stat syscall.Stat_t
	must(f.T, syscall.Stat(path, &stat))
	return &record.Mmap{
		Mode: record.ModeUser, PID: pid, TID: pid, Addr: 0x1000, Len: 0x1000, Path: path,
		Major: unix.Major(stat.Dev), Minor: unix.Minor(stat.Dev), Inode: stat.Ino,
	}
}

func (f *folder) holder() *Holder {
	h := &Holder{pool: f.pool}
	f.Cleanup(h.Close)
	return h
}

func (f *folder) wantHeld(h *Holder, m *record.Mmap, want string) {
	f.Helper()
	file, err := h.Open(MappingOf(m))
	must(f.T, err)
	wantContents(f.T, file, want)
}

func ended(time uint64, pids ...int32) machine.Gone {
	gone := machine.Gone{Time: time}
	for _, pid := range pids {
		gone.Processes = append(gone.Processes, &machine.Thread{PID: pid, TID: pid})
	}
	return gone
}

func TestADeletedFileLeavesTheDiskAndStaysReadable(t *testing.T) {
	f := newFolder(t, 100)
	h := f.holder()
	m := f.mapping(noProcess, f.write("app", "code"))
	h.Note(m)
	must(t, os.Remove(m.Path))
	f.tidyNow()
	f.wantDescriptors("after its deletion", 0)
	f.wantHeld(h, m, "code")
	h.Forget(ended(0, noProcess))
	if f.pool.copied != 0 || len(f.pool.byKey)+len(h.files)+len(h.processes) != 0 {
		t.Errorf("%d bytes, %d files and %d processes are left", f.pool.copied, len(h.files), len(h.processes))
	}
}

func TestADeletedJITDumpIsKeptWhole(t *testing.T) {
	f := newFolder(t, 100)
	h := f.holder()
	m := f.mapping(noProcess, f.write("jit-1.dump", "header"))
	h.Note(m)
	grown := strings.Repeat("record", 100)
	f.write("jit-1.dump", grown)
	must(t, os.Remove(m.Path))
	f.tidyNow()
	f.wantDescriptors("after its deletion", 0)
	file, err := h.Open(MappingOf(m))
	must(t, err)
	info, err := file.Stat()
	must(t, err)
	if got, err := io.ReadAll(io.NewSectionReader(file, 0, info.Size())); string(got) != grown {
		t.Errorf("it has %q, %v", got, err)
	}
}

func TestADeletedFileThatIsStillMappedIsNotCopied(t *testing.T) {
	f := newFolder(t, 100)
	m := f.mapping(int32(os.Getpid()), f.write("app", "code"))
	file, err := os.Open(m.Path)
	must(t, err)
	memory, err := unix.Mmap(int(file.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE)
	must(t, err)
	must(t, file.Close())
	_, err = fmt.Sscanf(fmt.Sprintf("%p", memory), "0x%x", &m.Addr)
	must(t, err)
	m.Len = uint64(len(memory))

	f.holder().Note(m)
	must(t, os.Remove(m.Path))
	f.tidyNow()
	f.wantDescriptors("while it is mapped", 1)
	must(t, unix.Munmap(memory))
	f.tidyNow()
	f.wantDescriptors("once it is not", 0)
}

func TestNoFileIsLostPastTheLimit(t *testing.T) {
	f := newFolder(t, 3)
	h := f.holder()
	var mappings []*record.Mmap
	for i := range 50 {
		m := f.mapping(noProcess+int32(i), f.write(fmt.Sprint(i), fmt.Sprint("code ", i)))
		h.Note(m)
		if i%2 == 0 {
			must(t, os.Remove(m.Path))
		}
		mappings = append(mappings, m)
	}
	for i, m := range mappings {
		f.wantHeld(h, m, fmt.Sprint("code ", i))
	}
	if n := f.descriptors(); n > 3 {
		t.Errorf("%d descriptors", n)
	}
}

func TestAFileWithNoRoomIsReportedLost(t *testing.T) {
	f := newFolder(t, 1)
	f.pool.limits.excerpts = 0
	h := f.holder()
	lost := f.mapping(noProcess, f.write("lost", "code"))
	h.Note(lost)
	must(t, os.Remove(lost.Path))
	h.Note(f.mapping(noProcess, f.write("other", "code")))
	if _, err := h.Open(MappingOf(lost)); err == nil || !strings.Contains(err.Error(), "its process was gone") {
		t.Errorf("got %v", err)
	}
}

func TestHoldersShareAFile(t *testing.T) {
	f := newFolder(t, 100)
	early, late := f.holder(), f.holder()
	m := f.mapping(noProcess, f.write("app", "code"))
	early.Note(m)
	must(t, os.Rename(m.Path, m.Path+".old"))
	late.Note(m)
	f.wantDescriptors("with two holders", 1)
	early.Close()
	f.wantHeld(late, m, "code")
	late.Done(MappingOf(m).Key)
	f.wantDescriptors("once neither needs it", 0)
}

func TestFilesGoWithTheLastProcessThatRunsThem(t *testing.T) {
	const parent, daemon, tool = noProcess, noProcess + 1, noProcess + 2
	f := newFolder(t, 100)
	h := f.holder()
	h.Note(
		&record.Comm{Stamp: record.Stamp{Time: 5}, PID: tool, TID: tool, Exec: true},
		f.mapping(parent, f.write("app", "code")),
		&record.Fork{PID: daemon, TID: daemon, ParentPID: parent},
		&record.Fork{PID: tool, TID: tool, ParentPID: parent},
	)
	h.Forget(ended(10, parent))
	f.wantDescriptors("while a child runs the program", 1)
	h.Forget(ended(20, daemon))
	f.wantDescriptors("while only a child with a program of its own lives", 0)
}

func TestAnUnmappedFileGoesUnlessItIsMappedAgain(t *testing.T) {
	f := newFolder(t, 100)
	h := f.holder()
	m := f.mapping(noProcess, f.write("plugin", "code"))
	m.Time = 20
	h.Note(m)
	objects := []*machine.Object{{Path: m.Path, Inode: machine.InodeOf(m)}}
	h.Forget(machine.Gone{Objects: objects, Time: 10})
	f.wantDescriptors("before the engine has come to the mapping", 1)
	h.Forget(machine.Gone{Objects: objects, Time: 30})
	f.wantDescriptors("after it", 0)
}

func TestAnOverwrittenFileIsOpenedAnew(t *testing.T) {
	f := newFolder(t, 100)
	h := f.holder()
	var sizes []int64
	h.Opened = func(_ Key, file *File) { sizes = append(sizes, file.Info().Size()) }
	m := f.mapping(noProcess, f.write("app", "old"))
	h.Note(m, m)
	f.write("app", "newer")
	h.Note(m)
	if fmt.Sprint(sizes) != "[3 5]" {
		t.Errorf("files of the sizes %v were opened", sizes)
	}
}

func TestEachPlaceIsSearchedAndNoOtherFileTaken(t *testing.T) {
	places := []string{
		"proc/8/map_files/1000-2000", "proc/8/root/bin/app", "proc/8/exe", // the thread's
		"proc/7/root/bin/app", "proc/5/root/bin/app", "bin/app",
	}
	for _, right := range places {
		f := newFolder(t, 100)
		for _, place := range places {
			f.write(place, place)
		}
		m := MappingOf(f.mapping(7, filepath.Join(f.dir, right)))
		m.Path = "/bin/app"
		m.TID = 8
		m.Root = f.dir
		m.ancestors[1] = 5
		file, err := m.Open()
		must(t, err)
		got, err := io.ReadAll(file)
		if string(got) != right || err != nil {
			t.Errorf("found %q, %v; want %q", got, err, right)
		}
		must(t, file.Close())

		m.Inode = perfdata.Inode{Number: 1 << 60}
		if _, err := m.Open(); err == nil {
			t.Error("a file with another inode was taken")
		}
	}
}
