package annotate

import (
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/view/browser"
	"github.com/sideband-perf/sideband/internal/view/listing"
)

func (o *options) browse(profile *annotate.Profile, jobs []job) error {
	wanted := annotate.ListingOptions{Lines: o.source, Respell: o.respell}
	if o.source {
		wanted.Sources = &o.sources
	}
	functions := make([]browser.Function, len(jobs))
	for i, j := range jobs {
		functions[i] = browser.Function{Name: j.function.Name, Load: func() (*annotate.Listing, listing.Events, error) {
			l, err := profile.Listing(j.function, wanted)
			return l, j.events, err
		}}
	}
	return browser.Annotate(functions, o.view, o.display.Notices)
}
