package cli

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/spf13/cobra"
)

// Held is the notices of a command that has the terminal. It is safe for concurrent use.
type Held struct {
	cmd *cobra.Command

	mu       sync.Mutex
	notices  []string
	released bool
}

type heldKey struct{}

// maxHeld bounds the notices of a command that runs for days.
const maxHeld = 200

// HoldNotices keeps back what Noticef is given, until Release.
func HoldNotices(cmd *cobra.Command) *Held {
	h := &Held{cmd: cmd}
	cmd.SetContext(context.WithValue(cmp.Or(cmd.Context(), context.Background()), heldKey{}, h))
	return h
}

// hold reports whether a notice was kept back.
func hold(cmd *cobra.Command, text string) bool {
	h, ok := cmp.Or(cmd.Context(), context.Background()).Value(heldKey{}).(*Held)
	if !ok {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.notices) >= maxHeld {
		text = "there were more warnings than are kept"
	}
	if !h.released && !slices.Contains(h.notices, text) {
		h.notices = append(h.notices, text)
	}
	return !h.released
}

// Notices returns each notice so far, once.
func (h *Held) Notices() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.notices)
}

// Release prints the notices, and lets later ones through.
func (h *Held) Release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, text := range h.notices {
		message(h.cmd.ErrOrStderr(), text)
	}
	h.notices, h.released = nil, true
}
