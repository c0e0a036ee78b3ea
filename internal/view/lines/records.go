package lines

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/tasks"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

func (f *Formatter) appendRecord(dst []byte, e *Entry) []byte {
	if e.Event != nil {
		dst = f.appendStart(dst, e)
	}
	return appendRecordText(dst, e)
}

func appendRecordText(dst []byte, e *Entry) []byte {
	dst = append(append(dst, "PERF_RECORD_"...), e.Record.Type().String()...)
	switch r := e.Record.(type) {
	case *record.Comm:
		dst = fmt.Appendf(dst, "%s: %s:%d/%d", pick(r.Exec, " exec", ""), safe.Text(r.Name), r.PID, r.TID)
	case *record.Fork:
		dst = fmt.Appendf(dst, "(%d:%d):(%d:%d)", r.PID, r.TID, r.ParentPID, r.ParentTID)
	case *record.Exit:
		dst = fmt.Appendf(dst, "(%d:%d):(%d:%d)", r.PID, r.TID, r.ParentPID, r.ParentTID)
	case *record.Mmap:
		dst = appendMmap(dst, r)
	case *record.Switch:
		dst = fmt.Appendf(dst, " %-11s", pick(r.Out, pick(r.Preempted, "OUT preempt", "OUT"), "IN"))
		if r.CPUWide {
			dst = fmt.Appendf(dst, "  %s pid/tid: %5d/%-5d", pick(r.Out, "next", "prev"), r.OtherPID, r.OtherTID)
		}
	case *record.Namespaces:
		dst = appendNamespaces(dst, r)
	case *record.Cgroup:
		dst = fmt.Appendf(dst, " cgroup: %d %s", r.CgroupID, safe.Text(r.Path))
	case *record.Lost:
		dst = fmt.Appendf(dst, " lost %d", r.Count)
	case *record.Ksymbol:
		dst = fmt.Appendf(dst, " addr %x len %d type %d flags 0x%s name %s", r.Addr, r.Len, r.Kind, pick(r.Removed, "1", "0"), safe.Text(r.Name))
	case *record.BPFEvent:
		dst = fmt.Appendf(dst, " type %d, flags %d, id %d", r.Kind, r.Flags, r.ProgramID)
	case *record.TextPoke:
		dst = fmt.Appendf(dst, " %x%s old len %d new len %d", r.Addr, *e.Leaf, len(r.Old), len(r.New))
		dst = appendPoked(appendPoked(dst, "Old", r.Old), "New", r.New)
	}
	return append(dst, '\n')
}

// Poked returns the Leaf of a TextPoke record: the symbol that was patched, if it is known.
func Poked(site *Site) *string {
	var text string
	if f := &site.Frames[0]; f.Symbol != "" {
		text = string(appendSymbol([]byte{' '}, f, true))
	}
	return &text
}

func appendPoked(dst []byte, age string, code []byte) []byte {
	for row := range slices.Chunk(code, 16) {
		dst = fmt.Appendf(dst, "\n            %s bytes: % x", age, row)
	}
	return dst
}

// alternate is C's %#x, which gives 0 no prefix.
func alternate(n uint64) string { return pick(n == 0, "0", string(appendHex(nil, n))) }

func protection(r *record.Mmap) string {
	if r.Short {
		return pick(r.Data, "r", "x")
	}
	return tasks.Protection(r)
}

func appendMmap(dst []byte, r *record.Mmap) []byte {
	dst = fmt.Appendf(dst, " %d/%d: [%s(%s) @ %s", r.PID, r.TID, alternate(r.Addr), alternate(r.Len), alternate(r.FileOffset))
	switch {
	case r.Short:
	case r.BuildID != nil:
		dst = fmt.Appendf(dst, " <%x>", r.BuildID)
	default:
		dst = fmt.Appendf(dst, " %02x:%02x %d %d", r.Major, r.Minor, r.Inode, r.InodeGeneration)
	}
	return fmt.Appendf(dst, "]: %s %s", protection(r), safe.Text(r.Path))
}

func namespaceName(i int) string {
	if names := [...]string{"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"}; i < len(names) {
		return names[i]
	}
	return "UNKNOWN"
}

func appendNamespaces(dst []byte, r *record.Namespaces) []byte {
	dst = fmt.Appendf(dst, " %d/%d - nr_namespaces: %d\n\t\t[", r.PID, r.TID, len(r.Links))
	for i, link := range r.Links {
		if i > 0 {
			dst = append(dst, pick(i%4 == 0, ", \n\t\t ", ", ")...)
		}
		dst = fmt.Appendf(dst, "%d/%s: %d/%s", i, namespaceName(i), link.Device, alternate(link.Inode))
	}
	return append(dst, ']')
}

func (f *Formatter) appendRecordObject(dst []byte, e *Entry) []byte {
	kind := strings.TrimSuffix(strings.TrimSuffix(e.Record.Type().String(), "2"), "_CPU_WIDE")
	dst = AppendString(append(dst, `{"type":`...), strings.ToLower(kind))
	if e.Event != nil {
		dst = f.appendContext(dst, e)
	}
	switch r := e.Record.(type) {
	case *record.Comm:
		dst = strconv.AppendBool(key(AppendString(key(dst, "name"), r.Name), "exec"), r.Exec)
	case *record.Fork:
		dst = fmt.Appendf(dst, `,"parent_pid":%d,"parent_tid":%d`, r.ParentPID, r.ParentTID)
	case *record.Exit:
		dst = fmt.Appendf(dst, `,"parent_pid":%d,"parent_tid":%d`, r.ParentPID, r.ParentTID)
	case *record.Mmap:
		dst = fmt.Appendf(dst, `,"address":"%#x","length":%d,"file_offset":"%#x","protection":%q`, r.Addr, r.Len, r.FileOffset, protection(r))
		dst = appendKnown(key(AppendString(key(dst, "path"), r.Path), "build_id"), hex.EncodeToString(r.BuildID))
	case *record.Switch:
		dst = fmt.Appendf(dst, `,"out":%t,"preempted":%t`, r.Out, r.Preempted)
		dst = appendCount(key(dst, "other_pid"), uint64(r.OtherPID), r.CPUWide && r.OtherPID >= 0)
		dst = appendCount(key(dst, "other_tid"), uint64(r.OtherTID), r.CPUWide && r.OtherTID >= 0)
	case *record.Namespaces:
		dst = appendList(key(dst, "namespaces"), '[', len(r.Links), func(dst []byte, i int) []byte {
			return fmt.Appendf(dst, `{"name":%q,"device":%d,"inode":%d}`, namespaceName(i), r.Links[i].Device, r.Links[i].Inode)
		})
	case *record.Cgroup:
		dst = AppendString(key(fmt.Appendf(dst, `,"id":%d`, r.CgroupID), "path"), r.Path)
	case *record.Lost:
		dst = fmt.Appendf(dst, `,"count":%d`, r.Count)
	case *record.Ksymbol:
		dst = AppendString(key(fmt.Appendf(dst, `,"address":"%#x","length":%d,"removed":%t`, r.Addr, r.Len, r.Removed), "name"), r.Name)
	case *record.BPFEvent:
		dst = fmt.Appendf(dst, `,"id":%d,"tag":"%x","removed":%t`, r.ProgramID, r.Tag, r.Kind == record.BPFUnload)
	case *record.TextPoke:
		dst = fmt.Appendf(dst, `,"address":"%#x","old":"%x","new":"%x"`, r.Addr, r.Old, r.New)
	}
	return append(dst, "}\n"...)
}
