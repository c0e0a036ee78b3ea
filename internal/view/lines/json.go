package lines

import (
	"encoding/hex"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/record"
)

const null = "null"

func key(dst []byte, name string) []byte {
	return append(append(append(dst, `,"`...), name...), `":`...)
}

// AppendString escapes all that is not printable, where encoding/json leaves some
// characters that act on a terminal. An invalid byte becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case ' ' <= r && r <= '~':
			dst = append(dst, byte(r))
		case strconv.IsPrint(r):
			dst = append(dst, string(r)...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = appendNumber(append(dst, `\u`...), uint64(unit), 16, 4, '0')
			}
		}
	}
	return append(dst, '"')
}

func appendKnown(dst []byte, s string) []byte {
	if s == "" {
		return append(dst, null...)
	}
	return AppendString(dst, s)
}

func appendCount(dst []byte, n uint64, known bool) []byte {
	if !known {
		return append(dst, null...)
	}
	return strconv.AppendUint(dst, n, 10)
}

func appendAddress(dst []byte, addr uint64) []byte {
	return append(appendHex(append(dst, '"'), addr), '"')
}

// appendList appends n items between open, a square or curly bracket, and its mate.
func appendList(dst []byte, open byte, n int, item func(dst []byte, i int) []byte) []byte {
	dst = append(dst, open)
	for i := range n {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = item(dst, i)
	}
	return append(dst, open+2)
}

func (f *Formatter) appendContext(dst []byte, e *Entry) []byte {
	fields := e.Event.Fields
	if fields.Has(Comm) {
		madeUp := strings.HasPrefix(e.Comm, ":") && e.Comm[1:] == strconv.Itoa(int(e.TID))
		dst = appendKnown(key(dst, "comm"), pick(madeUp, "", e.Comm))
	}
	if fields.Has(PID) {
		dst = appendCount(key(dst, "pid"), uint64(e.PID), e.PID >= 0)
	}
	if fields.Has(TID) {
		dst = appendCount(key(dst, "tid"), uint64(e.TID), e.TID >= 0)
	}
	// A record with no time is the recorder's account of what was there already.
	stamped := e.Time != 0
	if fields.Has(CPU) {
		dst = appendCount(key(dst, "cpu"), uint64(e.CPU), e.CPU >= 0 && (stamped || e.Record == nil))
	}
	if fields.Has(Time) && stamped {
		dst = strconv.AppendInt(key(dst, "time_ns"), e.Shown, 10)
	} else if fields.Has(Time) {
		dst = append(key(dst, "time_ns"), null...)
	}
	if fields.Has(TimeOfDay) {
		dst = appendKnown(key(dst, "time_of_day"), pick(stamped, f.timeOfDay(e).UTC().Format(time.RFC3339Nano), ""))
	}
	return dst
}

func (f *Formatter) appendSampleObject(dst []byte, e *Entry) []byte {
	fields := e.Event.Fields
	dst = append(dst, `{"type":"sample"`...)
	if fields.Has(EventName) {
		dst = append(dst, e.Event.label...)
	}
	dst = f.appendContext(dst, e)
	if fields.Has(Period) {
		dst = appendCount(key(dst, "period"), e.Period, true)
		dst = appendWaitKeys(dst, e)
	}
	if fields.Has(Cgroup) {
		dst = appendKnown(key(dst, "cgroup"), e.Cgroup)
	}
	if fields.Has(Misc) {
		modes := [8]string{"", "kernel", "user", "hypervisor", "guest_kernel", "guest_user"}
		dst = appendKnown(key(dst, "mode"), modes[e.Mode&7])
	}
	if fields.Has(IP) {
		dst = append(appendAddress(key(dst, "ip"), e.IP), *e.Leaf...)
	}
	if e.Event.Chained {
		dst = appendList(key(dst, "stack"), '[', len(e.Chain), func(dst []byte, i int) []byte {
			return append(dst, *e.Chain[i]...)
		})
	}
	if e.Detail != nil {
		dst = f.appendDetailKeys(appendMemoryKeys(dst, e), e)
	}
	return append(dst, "}\n"...)
}

func appendMemoryKeys(dst []byte, e *Entry) []byte {
	fields, d := e.Event.Fields, e.Detail
	if fields.Has(Addr) {
		dst = appendAddress(key(dst, "addr"), d.Addr)
	}
	if fields.Has(PhysAddr) {
		dst = appendKnown(key(dst, "phys_addr"), pick(d.PhysAddr != 0, alternate(d.PhysAddr), ""))
	}
	if fields.Has(DataSource) {
		dst = appendAddress(key(dst, "data_src"), d.DataSource)
	}
	if fields.Has(Weight) {
		dst = appendCount(key(dst, "weight"), e.weight(), true)
	}
	if fields.Has(Latency) {
		dst = appendCount(key(dst, "ins_lat"), e.latency(), true)
	}
	if fields.Has(DataPageSize) {
		dst = appendCount(key(dst, "data_page_size"), d.DataPageSize, d.DataPageSize != 0)
	}
	if fields.Has(CodePageSize) {
		dst = appendCount(key(dst, "code_page_size"), d.CodePageSize, d.CodePageSize != 0)
	}
	return dst
}

func (f *Formatter) appendDetailKeys(dst []byte, e *Entry) []byte {
	fields, d := e.Event.Fields, e.Detail
	if e.Event.Format != nil {
		dst = AppendString(key(dst, "trace"), string(f.trace(e)))
		dst = appendTraceFields(key(dst, "fields"), e.Event.Format, d.Raw)
	} else if fields.Has(Trace) {
		dst = append(dst, `,"trace":null,"fields":null`...)
	}
	if fields.Has(IntrRegs) {
		dst = f.appendRegisterKeys(key(dst, "iregs"), e.Event.attr.SampleRegsIntr, d.IntrRegs.Values)
	}
	if fields.Has(UserRegs) {
		dst = f.appendRegisterKeys(key(dst, "uregs"), e.Event.attr.SampleRegsUser, d.UserRegs.Values)
	}
	if fields.Has(anyBranches) {
		dst = appendList(key(dst, "branches"), '[', len(d.Branches), func(dst []byte, i int) []byte {
			return appendBranch(dst, &d.Branches[i], d.Ends[2*i], d.Ends[2*i+1])
		})
	}
	if fields.Has(BPFOutput) {
		dst = append(hex.AppendEncode(append(key(dst, "bpf_output"), '"'), d.Raw), '"')
	}
	return dst
}

func appendTraceFields(dst []byte, format *tracefmt.Format, data []byte) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, v := range format.Values(data) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		number := func(dst []byte, i int) []byte {
			if v.Kind == tracefmt.Address {
				return appendAddress(dst, v.Numbers[i])
			}
			return v.AppendNumber(dst, v.Numbers[i])
		}
		switch dst = append(AppendString(dst, name), ':'); {
		case v.Kind == tracefmt.Missing:
			dst = append(dst, null...)
		case v.Kind == tracefmt.Text:
			dst = AppendString(dst, string(v.Text))
		case v.Array:
			dst = appendList(dst, '[', len(v.Numbers), number)
		default:
			dst = number(dst, 0)
		}
	}
	return append(dst, '}')
}

func (f *Formatter) appendRegisterKeys(dst []byte, mask uint64, values []uint64) []byte {
	if len(values) == 0 {
		return append(dst, null...)
	}
	return appendList(dst, '{', len(values), func(dst []byte, i int) []byte {
		bit := bits.TrailingZeros64(mask)
		name := strings.ToLower(RegisterName(f.Arch, bit))
		mask &= mask - 1
		if strings.HasPrefix(name, "xmm") {
			name += pick(bit%2 == 0, "_low", "_high")
		}
		return appendAddress(append(AppendString(dst, name), ':'), values[i])
	})
}

func appendBranch(dst []byte, b *record.Branch, from, to string) []byte {
	flags := branchFlags(b.Flags)
	dst = append(key(append(append(dst, `{"from":`...), from...), "to"), to...)
	dst = append(key(dst, "predicted"), pick(flags.predicted(), "true", pick(flags.mispredicted(), "false", null))...)
	dst = strconv.AppendBool(key(dst, "in_transaction"), flags.inTransaction())
	dst = strconv.AppendBool(key(dst, "aborted"), flags.aborted())
	dst = appendCount(key(dst, "cycles"), flags.cycles(), flags.cycles() != 0)
	return append(appendKnown(key(dst, "kind"), strings.ToLower(flags.kind())), '}')
}
