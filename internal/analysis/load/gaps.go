package load

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/session"
)

// Account reads a recording to its end, only for what it lacks.
func (r Request) Account(source Source) (loss.Account, error) {
	s := session.New(source, session.Options{Depth: 1, Keep: func(*replay.Event) bool { return false }})
	err := r.Read(source, s, func(*replay.Batch) {})
	return s.Loss.Account(), errors.Join(err, s.Close())
}

// WarnOfDamage tells of what a source has found missing, damaged or unknown.
func (r *Request) WarnOfDamage(source Source) {
	for _, warning := range source.Warnings() {
		r.notice(warning)
	}
}

// WarnOfGaps says what is missing from a recording that has been read.
func (r *Request) WarnOfGaps(source Source, s *session.Session) {
	r.warnOfLoss(s)
	if s.Strays() > 0 {
		r.notice(fmt.Sprintf("skipped %d records that belong to none of the recording's events", s.Strays()))
	}
	if source.Header().Auxtrace {
		r.notice("the recording holds a hardware trace, which sideband does not decode. Showing its ordinary samples")
	}
}

func (r *Request) warnOfLoss(s *session.Session) {
	for _, warning := range loss.Warnings(s.Loss.Account()) {
		r.notice(warning)
	}
}

func (r *Request) warnOfAbsentLabels(keys []aggregate.Key, contexts []aggregate.Context) {
	for _, key := range keys {
		has := func(c aggregate.Context) bool {
			_, ok := c.Labels.Get(key.String())
			return ok
		}
		if key.Advice() != "" && len(contexts) > 0 && !slices.ContainsFunc(contexts, has) {
			r.notice(fmt.Sprintf("no sample says its %s. %s", key, key.Advice()))
		}
	}
}
