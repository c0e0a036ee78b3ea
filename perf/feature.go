package perf

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// A feature is a part of an attr that some kernels or units refuse.
type feature struct {
	name    string
	needs   string // what has it
	instead string // what happens without it; empty if the event is then of no use
	remove  func(*record.Attr)
}

func withoutFlags(flags record.Flags) func(*record.Attr) {
	return func(a *record.Attr) { a.Flags &^= flags }
}

func withoutFields(fields record.SampleType) func(*record.Attr) {
	return func(a *record.Attr) { a.SampleType &^= fields }
}

func withoutBranches(bits record.BranchSampleType) func(*record.Attr) {
	return func(a *record.Attr) { a.BranchSampleType &^= bits }
}

const (
	lostFeature  = "count lost records"
	guestFeature = "exclude virtual machines from every event"
)

// features returns the features, the newest first.
func features() []feature {
	const older = "a newer kernel"
	return []feature{
		{"defer call chains", older, "Taking them with each sample.", withoutFlags(record.FlagDeferCallchain | record.FlagDeferOutput)},
		{"read counters in the samples of children", "Linux 6.12", "New threads and processes are not followed.", func(a *record.Attr) {
			if a.SampleType&record.SampleRead != 0 {
				a.Flags &^= record.FlagInherit
			}
		}},
		{"record branch counters", "Linux 6.8 and a CPU that has them", "Recording branches without them.", withoutBranches(record.BranchCounters)},
		{lostFeature, "Linux 6.0", "Only the losses that the rings report are known.", func(a *record.Attr) { a.ReadFormat &^= record.FormatLost }},
		{"follow only threads, or act on exec or by signal", "Linux 5.13", "", withoutFlags(record.FlagInheritThread | record.FlagRemoveOnExec | record.FlagSigtrap)},
		{"put build ids in mapping records", "Linux 5.12", "Recording device and inode numbers.", withoutFlags(record.FlagBuildID)},
		{"record the parts of a weight", "Linux 5.12", "Recording one weight.", func(a *record.Attr) {
			if a.SampleType&record.SampleWeightStruct != 0 {
				a.SampleType = a.SampleType&^record.SampleWeightStruct | record.SampleWeight
			}
		}},
		{"record code page sizes", "Linux 5.11", "", withoutFields(record.SampleCodePageSize)},
		{"record data page sizes", "Linux 5.11", "", withoutFields(record.SampleDataPageSize)},
		{"record changes to kernel code", "Linux 5.9", "", withoutFlags(record.FlagTextPoke)},
		{"record cgroups", "a kernel with CONFIG_CGROUP_PERF", "", func(a *record.Attr) {
			a.Flags, a.SampleType = a.Flags&^record.FlagCgroup, a.SampleType&^record.SampleCgroup
		}},
		{"record the index of branch stacks", "Linux 5.7", "Recording branches without it.", withoutBranches(record.BranchHardwareIndex)},
		{"write samples to a trace", "a group led by a tracing unit", "", withoutFlags(record.FlagAuxOutput)},
		{"record the loading of BPF programs", "Linux 5.1", "Programs loaded later are not seen.", withoutFlags(record.FlagBPFEvent)},
		{"record new kernel symbols", "Linux 5.1", "Code loaded later has no names.", withoutFlags(record.FlagKsymbol)},
		{"overwrite a ring", "Linux 4.7", "", withoutFlags(record.FlagWriteBackward)},
		{"use that clock", "one that the kernel can read at any moment, such as CLOCK_MONOTONIC, shared by the whole group", "", func(a *record.Attr) {
			a.Flags, a.ClockID = a.Flags&^record.FlagUseClockID, 0
		}},
		{"identify mapped files", "Linux 3.16", "Recording only their names.", func(a *record.Attr) {
			if a.Flags&record.FlagMmap2 != 0 {
				a.Flags = a.Flags&^record.FlagMmap2 | record.FlagMmap
			}
		}},
		{guestFeature, "a unit that can tell them from the host", "The events of other units count both.", withoutFlags(record.FlagExcludeGuest)},
		{"leave out the host", "a unit that tells it from virtual machines", "", withoutFlags(record.FlagExcludeHost)},
		{"put times on side-band records", "Linux 2.6.38", "Recording them without.", withoutFlags(record.FlagSampleIDAll)},
		{"omit the flags and cycles of branches", "Linux 4.5", "Recording them too.", withoutBranches(record.BranchNoFlags | record.BranchNoCycles)},
	}
}

func without(attr record.Attr, features []feature) record.Attr {
	for _, f := range features {
		f.remove(&attr)
	}
	return attr
}

// guilty returns the features that an EINVAL is due to. It removes one after another until
// the kernel stops objecting, then puts back each one that makes no difference.
func guilty(r refusal) []feature {
	attr := r.event.spec.Attr
	invalid := func(removed []feature) bool { return isAny(r.try(without(attr, removed)), unix.EINVAL) }
	var removed []feature
	for _, f := range features() {
		if without(attr, []feature{f}) == attr {
			continue
		}
		if removed = append(removed, f); invalid(removed) {
			continue
		}
		for i := len(removed) - 2; i >= 0; i-- {
			if fewer := slices.Delete(slices.Clone(removed), i, i+1); !invalid(fewer) {
				removed = fewer
			}
		}
		return removed
	}
	return nil
}

// mattersTo reports whether an event does less than was asked if it goes without the feature.
func (f feature) mattersTo(spec record.Spec) bool {
	switch f.name {
	case lostFeature: // an event that writes no records has none to lose
		return writesRecords(spec.Attr)
	case guestFeature: // the grammar excludes guests by default, even from units such as msr that know of none
		_, modifiers := splitModifiers(spec)
		return spec.PMU == "" || strings.Contains(modifiers, "H")
	}
	return true
}

// dropFeatures removes what the kernel lacks from an event, and reports whether there was any.
func (o *opener) dropFeatures(r refusal) (bool, error) {
	e := r.event
	// What one CPU or thread has accepted is not to blame on the next.
	if !isAny(r.err, unix.EINVAL) || len(e.slots) > 0 {
		return false, nil
	}
	missing := guilty(r)
	for _, f := range missing {
		if f.instead == "" {
			err := o.explain(r)
			err.Hint = fmt.Sprintf("The kernel cannot %s: that needs %s.", f.name, f.needs)
			return false, o.giveUp(e, err)
		}
		if f.mattersTo(e.spec) {
			e.took(FallbackFeature, fmt.Sprintf("cannot %s: that needs %s. %s", f.name, f.needs, f.instead))
		}
	}
	e.spec.Attr = without(e.spec.Attr, missing)
	return len(missing) > 0, nil
}
