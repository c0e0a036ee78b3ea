package lines

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

func appendFill(dst []byte, fill byte, n int) []byte {
	for range n {
		dst = append(dst, fill)
	}
	return dst
}

func appendPadded(dst []byte, s string, width int) []byte {
	return append(appendFill(dst, ' ', width-len(s)), s...)
}

func appendNumber(dst []byte, n uint64, base, width int, fill byte) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], n, base)
	return append(appendFill(dst, fill, width-len(digits)), digits...)
}

func appendHex(dst []byte, n uint64) []byte { return strconv.AppendUint(append(dst, "0x"...), n, 16) }

func appendID(dst []byte, id int32) []byte {
	if id < 0 {
		return appendPadded(dst, strconv.Itoa(int(id)), 5)
	}
	return appendNumber(dst, uint64(id), 10, 5, ' ')
}

// appendStart appends the fields that samples share with other records.
func (f *Formatter) appendStart(dst []byte, e *Entry) []byte {
	fields := e.Event.Fields
	if fields.Has(Comm) {
		if e.Comm != f.comm {
			f.comm, f.safeComm = e.Comm, safe.Text(e.Comm)
		}
		if !e.Event.Chained {
			dst = appendFill(dst, ' ', 16-len(f.safeComm))
		}
		dst = append(append(dst, f.safeComm...), ' ')
	}
	switch fields & (PID | TID) {
	case PID | TID:
		dst = append(appendID(dst, e.PID), '/')
		end := len(dst) + 5
		dst = strconv.AppendInt(dst, int64(e.TID), 10)
		dst = append(appendFill(dst, ' ', end-len(dst)), ' ')
	case PID:
		dst = append(appendID(dst, e.PID), ' ')
	case TID:
		dst = append(appendID(dst, e.TID), ' ')
	}
	if fields.Has(CPU) && e.CPU < 0 {
		dst = append(dst, "[-01] "...)
	} else if fields.Has(CPU) {
		dst = append(appendNumber(append(dst, '['), uint64(e.CPU), 10, 3, '0'), "] "...)
	}
	if fields.Has(Misc) {
		dst = fmt.Appendf(dst, "%-6s", miscLetters(e))
	}
	if fields.Has(TimeOfDay) {
		layout := time.DateTime + ".000000000"
		if !f.Nanoseconds {
			layout = layout[:len(layout)-3]
		}
		dst = append(f.timeOfDay(e).AppendFormat(dst, layout), ' ')
	}
	if fields.Has(Time) {
		dst = append(f.appendTime(dst, e.Shown), ": "...)
	}
	return dst
}

func (f *Formatter) timeOfDay(e *Entry) time.Time {
	return time.Unix(0, int64(f.Clock.Wall+e.Time-f.Clock.Time))
}

func (f *Formatter) appendTime(dst []byte, t int64) []byte {
	size := uint64(max(t, -t))
	if t < 0 {
		dst = appendPadded(dst, "-"+strconv.FormatUint(size/1e9, 10), 5)
	} else {
		dst = appendNumber(dst, size/1e9, 10, 5, ' ')
	}
	dst = append(dst, '.')
	if f.Nanoseconds {
		return appendNumber(dst, size%1e9, 10, 9, '0')
	}
	return appendNumber(dst, size%1e9/1e3, 10, 6, '0')
}

func miscLetters(e *Entry) string {
	letters := [8]string{"", "K", "U", "H", "G", "g"}[e.Mode&7]
	switch r := e.Record.(type) {
	case *record.Mmap:
		letters += pick(r.Data, "M", "")
	case *record.Comm:
		letters += pick(r.Exec, "E", "")
	case *record.Switch:
		letters += pick(r.Out, pick(r.Preempted, "Sp", "S"), "")
	}
	return letters
}

func pick(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func (f *Formatter) appendSample(dst []byte, e *Entry) []byte {
	fields := e.Event.Fields
	dst = f.appendStart(dst, e)
	if e.Wait != (label.Set{}) && fields&waitFields == waitFields {
		dst = appendWait(dst, e)
	}
	if fields.Has(Period) {
		dst = append(appendNumber(dst, e.Period, 10, 10, ' '), ' ')
	}
	if fields.Has(EventName) {
		dst = append(dst, e.Event.label...)
	}
	if e.Detail != nil {
		dst = f.appendBeforeCode(dst, e)
	}
	if fields.Has(Cgroup) {
		dst = append(append(dst, ' '), pick(e.Cgroup == "", "unknown", safe.Text(e.Cgroup))...)
	}
	switch {
	case e.Event.Chained:
		dst = append(dst, '\n')
		for _, link := range e.Chain {
			dst = append(dst, *link...)
		}
	case fields.Has(IP):
		dst = append(appendNumber(append(dst, ' '), e.IP, 16, 16, ' '), *e.Leaf...)
	}
	if e.Detail != nil {
		dst = f.appendAfterCode(dst, e)
	}
	return append(dst, '\n')
}

func (f *Formatter) appendBeforeCode(dst []byte, e *Entry) []byte {
	fields, d := e.Event.Fields, e.Detail
	if e.Event.Format != nil {
		if text := f.trace(e); slices.ContainsFunc(text, unprintable) {
			dst = append(dst, safe.Text(string(text))...)
		} else {
			dst = append(dst, text...)
		}
	}
	if fields.Has(Addr) {
		dst = append(appendNumber(dst, d.Addr, 16, 16, ' '), d.Data...)
	}
	if fields.Has(DataSource) {
		dst = fmt.Appendf(dst, "%16x %-*s", d.DataSource, d.SourceWidth, hardware.Source(d.DataSource))
	}
	if fields.Has(Weight) {
		dst = appendNumber(dst, e.weight(), 10, 16, ' ')
	}
	if fields.Has(Latency) {
		dst = appendNumber(dst, e.latency(), 10, 16, ' ')
	}
	return dst
}

func unprintable(c byte) bool { return c < ' ' || c > '~' }

func (e *Entry) weight() uint64 {
	if e.Event.attr.SampleType&record.SampleWeightStruct != 0 {
		return uint64(uint32(e.Detail.Weight))
	}
	return e.Detail.Weight
}

func (e *Entry) latency() uint64 { return uint64(uint16(e.Detail.Weight >> 32)) }

func (f *Formatter) appendAfterCode(dst []byte, e *Entry) []byte {
	fields, d := e.Event.Fields, e.Detail
	if fields.Has(IntrRegs) {
		dst = f.appendRegisters(dst, e.Event.attr.SampleRegsIntr, &d.IntrRegs)
	}
	if fields.Has(UserRegs) {
		dst = f.appendRegisters(dst, e.Event.attr.SampleRegsUser, &d.UserRegs)
	}
	for i := range len(d.Ends) / 2 {
		if fields.Has(Branches) || !fields.Has(BranchSymbols) {
			dst = append(dst, ' ')
		}
		dst = append(append(append(dst, d.Ends[2*i]...), '/'), d.Ends[2*i+1]...)
		dst = branchFlags(d.Branches[i].Flags).append(dst)
	}
	if fields.Has(BPFOutput) {
		dst = appendOutput(dst, d.Raw)
	}
	if fields.Has(PhysAddr) {
		dst = appendNumber(dst, d.PhysAddr, 16, 16, ' ')
	}
	if fields.Has(DataPageSize) {
		dst = appendPageSize(dst, d.DataPageSize)
	}
	if fields.Has(CodePageSize) {
		dst = appendPageSize(dst, d.CodePageSize)
	}
	return dst
}

func (f *Formatter) appendRegisters(dst []byte, mask uint64, r *record.Registers) []byte {
	if len(r.Values) == 0 {
		return dst
	}
	dst = append(strconv.AppendUint(append(dst, " ABI:"...), r.ABI, 10), ' ')
	for _, value := range r.Values {
		dst = appendPadded(dst, RegisterName(f.Arch, bits.TrailingZeros64(mask)), 5)
		dst, mask = append(appendHex(append(dst, ':'), value), ' '), mask&(mask-1)
	}
	return dst
}

func appendPageSize(dst []byte, size uint64) []byte {
	if size == 0 {
		return append(dst, " N/A"...)
	}
	unit := 0
	for ; size > 1024 && unit < 3; unit++ {
		size /= 1024
	}
	return append(strconv.AppendUint(append(dst, ' '), size, 10), "BKMG"[unit])
}

// appendOutput dumps what a BPF program wrote, and again as a string if it is one.
func appendOutput(dst, data []byte) []byte {
	dst = append(dst, '\n')
	for at := 0; at < len(data); at += 8 {
		row := data[at:min(at+8, len(data))]
		dst = fmt.Appendf(dst, "%17s %04x: %-23s  ", pick(at == 0, "BPF output:", ""), at, fmt.Sprintf("% x", row))
		for _, c := range row {
			if unprintable(c) {
				c = '.'
			}
			dst = append(dst, c)
		}
		dst = append(appendFill(dst, ' ', 8-len(row)), '\n')
	}
	if text := bytes.TrimRight(data, "\x00"); len(text) > 0 && len(text) < len(data) && !slices.ContainsFunc(text, unprintable) {
		dst = fmt.Appendf(dst, "%17s \"%s\"\n", "BPF string:", text)
	}
	return dst
}
