//go:build linux

package bpfstat

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/pin"

	"github.com/sideband-perf/sideband/internal/count/result"
)

// pinFolder is where systems mount the BPF file system.
const pinFolder = "/sys/fs/bpf"

// uses is by a program's id.
type uses map[uint32]result.ProgramUses

// findUses returns what it can see. Processes, pins and links come and go, and any may be closed to us.
func findUses() uses {
	found := uses{}
	found.addPins()
	found.addLinks()
	found.addProcesses()
	return found
}

// readInfo returns the fields of a file in fdinfo, and the program that they name, or 0.
func readInfo(path string) (fields map[string]string, program uint32) {
	text, _ := os.ReadFile(path)
	fields = map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		fields[key] = strings.TrimSpace(value)
	}
	id, _ := strconv.ParseUint(fields["prog_id"], 10, 32)
	return fields, uint32(id)
}

// addProcesses leaves out this process, which holds programs only to look at them.
func (u uses) addProcesses() {
	own, _ := os.Readlink("/proc/self")
	descriptors, _ := filepath.Glob("/proc/[1-9]*/fd/*")
	for _, path := range descriptors {
		folder, fd, _ := strings.Cut(path, "/fd/")
		kind, _ := os.Readlink(path)
		if !strings.HasPrefix(kind, "anon_inode:") || filepath.Base(folder) == own {
			continue
		}
		pid, _ := strconv.Atoi(filepath.Base(folder))
		var id uint32
		if strings.Contains(kind, "bpf") {
			_, id = readInfo(folder + "/fdinfo/" + fd)
		} else if kind == "anon_inode:[perf_event]" {
			number, _ := strconv.Atoi(fd)
			var event string
			if id, event = queryEvent(pid, number); id != 0 {
				u.addEvent(id, event)
			}
		}
		if id == 0 {
			continue
		}
		comm, err := os.ReadFile(folder + "/comm")
		holder := result.ProgramHolder{PID: pid, Comm: strings.TrimSuffix(string(comm), "\n")}
		if use := u[id]; err == nil && !slices.Contains(use.Holders, holder) {
			use.Holders = append(use.Holders, holder)
			u[id] = use
		}
	}
}

func (u uses) addPins() {
	_ = filepath.WalkDir(pinFolder, func(path string, _ fs.DirEntry, _ error) error { // This never fails the walk.
		if object, err := pin.Load(path, nil); err == nil {
			defer object.Close()
			u.addPin(path, object)
		}
		return nil
	})
}

func (u uses) addPin(path string, object io.Closer) {
	var id uint32
	switch object := object.(type) {
	case *ebpf.Program:
		_, id = readOwnInfo(object.FD())
	case link.Link:
		_, id = readLink(object)
	}
	use := u[id]
	use.Pins = append(use.Pins, path)
	u[id] = use
}

func readOwnInfo(fd int) (fields map[string]string, program uint32) {
	return readInfo("/proc/self/fdinfo/" + strconv.Itoa(fd))
}

// readLink reads fdinfo, which describes every kind of link in the same way.
func readLink(l link.Link) (fields map[string]string, program uint32) {
	if file, ok := l.(interface{ FD() int }); ok {
		return readOwnInfo(file.FD())
	}
	return nil, 0
}

func (u uses) addLinks() {
	var links link.Iterator
	defer links.Close()
	for links.Next() {
		fields, id := readLink(links.Link)
		use := u[id]
		use.Attached = append(use.Attached, describeLink(fields))
		u[id] = use
	}
}

// describeLink returns a link's kind, and what the kernel tells of its target.
func describeLink(fields map[string]string) string {
	text := fields["link_type"]
	for _, key := range []string{"tp_name", "target_name", "name", "path"} {
		if value := fields[key]; value != "" {
			text += " " + value
		}
	}
	for _, key := range []string{"offset", "ifindex", "cgroup_id", "netns_ino", "target_obj_id", "target_btf_id"} {
		if value := fields[key]; value != "" {
			text += " " + key + "=" + value
		}
	}
	return text
}
