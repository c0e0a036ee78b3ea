package load

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/record"
)

// checkSubject refuses a recording whose samples say nothing of the subject.
func (r *Request) checkSubject(source Source, subject hardware.Subject) error {
	attrs := source.Layout().Attrs()
	switch subject {
	case hardware.Accesses:
		if !replay.AnyHas(attrs, record.SampleDataSource) {
			return fmt.Errorf("%s does not describe memory accesses.\nRecord with: sideband mem record", r.Name)
		}
	case hardware.Branches, hardware.Paths:
		if !replay.AnyHas(attrs, record.SampleBranchStack) {
			return fmt.Errorf("%s has no branch stacks.\nRecord with: sideband record -b", r.Name)
		}
	case hardware.Samples:
	}
	return nil
}

func (r *Request) warnOfSubject(source Source, s *session.Session, subject hardware.Subject) {
	if subject == hardware.Samples && replay.AnyHas(source.Layout().Attrs(), record.SampleBranchStack) {
		r.notice("the samples have branch stacks, which report -b and script show. Showing the sampled addresses")
	}
	if n := s.Unweighed(); n > 0 {
		r.notice(fmt.Sprintf("samples that have no latency, and weigh 1 each: %d", n))
	}
}
