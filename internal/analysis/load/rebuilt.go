package load

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// mergeRebuilt drops the placeholders of each stripped binary that may differ between aligned profiles.
// They are addresses, so a function that only moved would seem to have gone, and another to be new.
func mergeRebuilt(profiles []*Profile, notice func(string)) {
	var runs []*Profile
	for _, p := range profiles {
		runs = append(append(runs, p), p.pooled...)
	}
	rebuilt := rebuiltObjects(runs)
	merged := map[string]bool{}
	for _, p := range profiles {
		for i := range p.Frames {
			if f := &p.Frames[i]; object.IsPlaceholder(f.Symbol) && rebuilt[f.Object] {
				f.Symbol = ""
				f.Address = 0
				merged[f.Object] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		notice(fmt.Sprintf("%s is stripped and may have been rebuilt, so its functions without names count as one", name))
	}
}

// rebuiltObjects returns the names of the objects that are not known to be the same file in all the runs.
func rebuiltObjects(runs []*Profile) map[string]bool {
	type build struct{ id, file string }
	builds := map[string]build{}
	rebuilt := map[string]bool{}
	for _, p := range runs {
		if p.Sites == nil {
			continue
		}
		for i, location := range p.Sites.Locations {
			if location.Object == nil {
				continue
			}
			name := p.Frames[i].Object
			this := build{p.Sites.BuildIDs[location.Object], location.Object.Name}
			if first, seen := builds[name]; this.id == "" || seen && first != this {
				rebuilt[name] = true
			} else {
				builds[name] = this
			}
		}
	}
	return rebuilt
}
