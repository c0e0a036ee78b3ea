package recorder

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// spareDescriptors is what a recording needs besides its events: the output, /proc and binaries.
const spareDescriptors = 64

// fitDescriptors lets the first event bring the metadata too, as perf does, if an event
// of its own on every thread and CPU would pass the limit on descriptors.
func (r *Recorder) fitDescriptors(specs []record.Spec) []record.Spec {
	// Metadata must come from every CPU, or a mapping made elsewhere would be missed.
	if r.target.Threads.Len() < 2 || r.target.CPUs.Len() > 0 || specs[0].CPUs != nil || specs[0].CPUOnly {
		return specs
	}
	each := uint64(r.target.Threads.Len())
	if !r.options.NoInherit {
		online, _ := perf.OnlineCPUs() // Opening the events reports a failure.
		each *= uint64(online.Len())
	}
	var limit unix.Rlimit
	needed := each*uint64(len(specs)+1) + spareDescriptors
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || needed <= limit.Cur {
		return specs
	}
	r.mixed = true
	r.mixedNeed = needed
	specs = slices.Clone(specs)
	specs[0].Attr.Flags |= r.metadataFlags()
	return specs
}

func (r *Recorder) announceMixed() {
	if r.mixed {
		r.notice("the limit on descriptors leaves no rings for metadata, which now shares those of the samples. "+
			"If they overflow, names may be missing.\nTo avoid that: ulimit -n %d", r.mixedNeed)
	}
}

// drainMixed drains a ring that holds both samples and metadata, and returns how many bytes it had.
func (r *Recorder) drainMixed(ring *perf.Ring) (size int64, err error) {
	var encoded []byte
	for raw, err := range ring.Records() {
		if err != nil {
			return size, err
		}
		size += int64(record.HeaderSize + len(raw.Body))
		switch raw.Type {
		case record.TypeMmap, record.TypeMmap2, record.TypeComm, record.TypeFork, record.TypeExit,
			record.TypeNamespaces, record.TypeCgroup:
			r.noteMetadata(raw, 0)
			err = r.writeMetadata(raw)
		default:
			r.redescribing.suspect = r.redescribing.suspect || raw.Type == record.TypeLost
			encoded = raw.Append(encoded[:0])
			_, err = (*sampleTally)(r).Write(encoded)
		}
		if err != nil {
			return size, err
		}
	}
	return size, nil
}

// catchUp has the target described again, after a time in which mixed rings told nothing of it.
func (r *Recorder) catchUp() error {
	r.redescribing.suspect = true
	return r.redescribe()
}
