package record

import "iter"

// Link is one address of a call chain.
type Link struct {
	Addr uint64
	Mode Mode
	// Return marks a return address. The call that it stands for lies just before it,
	// perhaps on another line or in another function.
	Return bool
}

// Chain yields the addresses of a sample's call chain, innermost first, without the
// context markers among them. Any that come before a marker have the sample's mode.
func Chain(mode Mode, callchain []uint64) iter.Seq[Link] {
	return func(yield func(Link) bool) {
		link := Link{Mode: mode}
		for i := 0; i < len(callchain); i++ {
			link.Addr = callchain[i]
			if link.Addr >= ContextFirst {
				if link.Addr == ContextUserDeferred {
					i++ // A cookie follows, which is no address.
				}
				link = Link{Mode: contextMode(link.Addr)}
				continue
			}
			if !yield(link) {
				return
			}
			link.Return = true
		}
	}
}

// contextMode returns the mode of the addresses that follow a marker.
func contextMode(marker uint64) Mode {
	switch marker {
	case ContextKernel:
		return ModeKernel
	case ContextUser, ContextUserDeferred:
		return ModeUser
	case ContextHypervisor:
		return ModeHypervisor
	case ContextGuestKernel:
		return ModeGuestKernel
	case ContextGuestUser:
		return ModeGuestUser
	}
	return ModeUnknown
}
