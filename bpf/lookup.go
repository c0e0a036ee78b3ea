//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/meter"
)

// ProgramID is the kernel's number for a loaded program.
type ProgramID uint32

// ProgramInfo describes a loaded program.
type ProgramInfo struct {
	ID        ProgramID
	Name      string // cut to 15 bytes unless the program has BTF; may be empty
	Type      string // as bpftool spells it, such as "xdp" or "raw_tracepoint"
	Tag       string // a hash of the instructions, in hexadecimal
	Loaded    time.Time
	UID       uint32 // of the user who loaded it
	HasBTF    bool
	CodeBytes int // the size of the JIT's output; 0 if the program is interpreted or the size is hidden
	Maps      int
}

// String returns the name and the id.
func (p ProgramInfo) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s (id %d)", p.Name, p.ID))
}

// ProgramIDs returns the ids of all loaded programs, in ascending order. Like
// everything that takes a [ProgramID], it needs CAP_SYS_ADMIN.
func ProgramIDs() ([]ProgramID, error) {
	var ids []ProgramID
	for id := ebpf.ProgramID(0); ; ids = append(ids, ProgramID(id)) {
		var err error
		if id, err = ebpf.ProgramGetNextID(id); errors.Is(err, fs.ErrNotExist) {
			return ids, nil
		} else if err != nil {
			return nil, meter.Explain("list BPF programs", err)
		}
	}
}

// Programs describes all loaded programs, in the order of their ids.
func Programs() ([]ProgramInfo, error) {
	ids, err := ProgramIDs()
	if err != nil {
		return nil, err
	}
	programs := make([]ProgramInfo, 0, len(ids))
	for _, id := range ids {
		if info, err := id.Info(); err == nil {
			programs = append(programs, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return programs, nil
}

// Info describes the program. If it is gone, the error matches [fs.ErrNotExist].
func (id ProgramID) Info() (ProgramInfo, error) {
	program, err := id.open()
	if err != nil {
		return ProgramInfo{}, err
	}
	defer program.Close()
	return infoOf(program)
}

// noProgramError is for an id, a name or a path that leads to no program.
type noProgramError string

func (e noProgramError) Error() string {
	return "no BPF program " + string(e) + ". To see those loaded: sideband bpf list"
}

func (noProgramError) Unwrap() error { return fs.ErrNotExist }

func (id ProgramID) open() (*ebpf.Program, error) {
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noProgramError(fmt.Sprintf("has id %d", id))
	} else if err != nil {
		return nil, meter.Explain(fmt.Sprintf("open BPF program %d", id), err)
	}
	return program, nil
}

func infoOf(program *ebpf.Program) (ProgramInfo, error) {
	info, err := program.Info()
	if err != nil {
		return ProgramInfo{}, err
	}
	var sinceBoot unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot); err != nil {
		return ProgramInfo{}, err
	}
	id, _ := info.ID()
	loaded, _ := info.LoadTime()
	uid, _ := info.CreatedByUID()
	_, hasBTF := info.BTFID()
	size, _ := info.JitedSize()
	maps, _ := info.MapIDs()
	return ProgramInfo{
		ID: ProgramID(id), Name: info.Name, Type: programTypeName(info.Type), Tag: info.Tag, UID: uid, HasBTF: hasBTF,
		Loaded: time.Now().Add(loaded - time.Duration(sinceBoot.Nano())).Round(0), CodeBytes: int(size), Maps: len(maps),
	}, nil
}

func programTypeName(t ebpf.ProgramType) string {
	names := [...]string{
		"unspec", "socket_filter", "kprobe", "sched_cls", "sched_act", "tracepoint", "xdp", "perf_event", "cgroup_skb",
		"cgroup_sock", "lwt_in", "lwt_out", "lwt_xmit", "sock_ops", "sk_skb", "cgroup_device", "sk_msg", "raw_tracepoint",
		"cgroup_sock_addr", "lwt_seg6local", "lirc_mode2", "sk_reuseport", "flow_dissector", "cgroup_sysctl",
		"raw_tracepoint_writable", "cgroup_sockopt", "tracing", "struct_ops", "ext", "lsm", "sk_lookup", "syscall", "netfilter",
	}
	if int(t) < len(names) {
		return names[t]
	}
	return fmt.Sprintf("type_%d", uint32(t))
}

// FindProgram resolves an id in decimal, the path of a pin (anything with a slash),
// or a name that just one program has. If none matches, the error matches [fs.ErrNotExist].
func FindProgram(reference string) (ProgramID, error) {
	reference = strings.TrimSpace(reference)
	if reference == "" {
		return 0, errors.New("expected the id, the name or the pinned path of a BPF program")
	}
	if id, err := strconv.ParseUint(reference, 10, 32); err == nil {
		info, err := ProgramID(id).Info()
		return info.ID, err
	}
	if strings.Contains(reference, "/") {
		return findPinned(reference)
	}
	programs, err := Programs()
	if err != nil {
		return 0, err
	}
	return findNamed(programs, reference)
}

func findPinned(path string) (ProgramID, error) {
	var system unix.Statfs_t
	if err := unix.Statfs(path, &system); errors.Is(err, fs.ErrNotExist) || err == nil && uint32(system.Type) != unix.BPF_FS_MAGIC {
		return 0, noProgramError("is pinned at " + path)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return 0, fmt.Errorf("%s is a folder: name a program that is pinned in it", path)
	}
	program, err := ebpf.LoadPinnedProgram(path, nil)
	if err != nil {
		return 0, meter.Explain("open "+path+" as a BPF program", err)
	}
	defer program.Close()
	info, err := infoOf(program)
	return info.ID, err
}

func findNamed(programs []ProgramInfo, name string) (ProgramID, error) {
	const kept = unix.BPF_OBJ_NAME_LEN - 1
	var exact, cut []ProgramInfo
	for _, p := range programs {
		switch {
		case p.Name == name:
			exact = append(exact, p)
		case min(len(p.Name), len(name)) == kept && p.Name[:kept] == name[:kept]:
			cut = append(cut, p) // by the kernel, or by the tool that the name was copied from
		}
	}
	if exact == nil {
		exact = cut
	}
	switch len(exact) {
	case 0:
		return 0, noProgramError(fmt.Sprintf("is named %q", name))
	case 1:
		return exact[0].ID, nil
	}
	choices := make([]string, len(exact))
	for i, p := range exact {
		choices[i] = fmt.Sprintf("%d (%s, loaded %s)", p.ID, p.Type, p.Loaded.Format(time.DateTime))
	}
	return 0, fmt.Errorf("%d BPF programs are named %q. Give one of their ids: %s", len(exact), name, strings.Join(choices, ", "))
}
