package header

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// The kernel's names for each bit, lowest first.
const (
	flagNames = `disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq
		inherit_stat enable_on_exec task watermark precise_ip precise_ip mmap_data sample_id_all exclude_host
		exclude_guest exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch
		write_backward namespaces ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread
		remove_on_exec sigtrap defer_callchain defer_output`
	sampleNames = `IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER WEIGHT
		DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT`
	formatNames = `TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST`
	branchNames = `USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP CALL
		NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS`
)

// bitNames names the bits that are set in each group of them.
func bitNames(names string, groups ...uint64) string {
	known := strings.Fields(names)
	var set []string
	for _, word := range groups {
		for ; word != 0; word &= word - 1 {
			if bit := bits.TrailingZeros64(word); bit < len(known) {
				set = append(set, known[bit])
			} else {
				set = append(set, fmt.Sprintf("%#x", uint64(1)<<bit))
			}
		}
	}
	return strings.Join(set, "|")
}

// sampleTypeNames keeps perf's order, which is not quite that of the bits.
func sampleTypeNames(t record.SampleType) string {
	const early, late = record.SampleWeight - 1, ^(record.SamplePhysAddr - 1)
	var groups []uint64
	for _, mask := range []record.SampleType{
		early, record.SampleIdentifier, record.SampleRegsIntr, record.SampleDataSource, record.SampleWeight, record.SampleTransaction, late,
	} {
		groups = append(groups, uint64(t&mask))
	}
	return bitNames(sampleNames, groups...)
}

// Attr lists the nonzero fields of an event's attr as perf does, with between
// after each field's name.
func Attr(e perfdata.Event, between string) string {
	var fields []string
	text := func(name, value string) {
		if value != "" && value != "0" && value != "0x0" {
			fields = append(fields, name+between+value)
		}
	}
	number := func(name string, v uint64) { text(name, strconv.FormatUint(v, 10)) }
	hex := func(name string, v uint64) { text(name, "0x"+strconv.FormatUint(v, 16)) }
	a := e.Attr
	number("type", uint64(a.Type))
	number("size", uint64(e.AttrSize))
	hex("config", a.Config)
	number("{ sample_period, sample_freq }", a.SamplePeriod)
	text("sample_type", sampleTypeNames(a.SampleType))
	text("read_format", bitNames(formatNames, uint64(a.ReadFormat)))
	for bit, name := range strings.Fields(flagNames) {
		number(name, uint64(a.Flags>>bit&1))
		if 1<<bit == record.FlagWatermark {
			number("precise_ip", uint64(a.Precise))
		}
	}
	number("{ wakeup_events, wakeup_watermark }", uint64(a.Wakeup))
	number("bp_type", uint64(a.BreakpointType))
	hex("{ bp_addr, config1 }", a.Config1)
	hex("{ bp_len, config2 }", a.Config2)
	text("branch_sample_type", bitNames(branchNames, uint64(a.BranchSampleType)))
	hex("sample_regs_user", a.SampleRegsUser)
	number("sample_stack_user", uint64(a.SampleStackUser))
	text("clockid", strconv.Itoa(int(a.ClockID)))
	hex("sample_regs_intr", a.SampleRegsIntr)
	number("aux_watermark", uint64(a.AuxWatermark))
	number("sample_max_stack", uint64(a.SampleMaxStack))
	number("aux_sample_size", uint64(a.AuxSampleSize))
	number("aux_action", uint64(a.AuxAction))
	number("sig_data", a.SigData)
	hex("config3", a.Config3)
	hex("config4", a.Config4)
	return strings.Join(fields, ", ")
}

// Groups gathers each leader with its members.
func Groups(events []perfdata.Event) (groups []Group) {
	for _, e := range events {
		if !e.Member || len(groups) == 0 {
			groups = append(groups, Group{Name: e.Group})
		}
		last := &groups[len(groups)-1]
		last.Events = append(last.Events, e.Name)
	}
	return groups
}

// Group is a leader and its members, if it has any.
type Group struct {
	Name   string
	Events []string
}

func (g Group) String() string {
	if len(g.Events) == 1 {
		return g.Events[0]
	}
	return g.Name + "{" + strings.Join(g.Events, ",") + "}"
}
