package recorder

import (
	"errors"
	"strings"
)

// These errors leave the recording as it was.
var (
	// ErrNoEvent reports a name that none of the sampled events has.
	ErrNoEvent = errors.New("no such event is being sampled")
	// ErrWaitsRun reports an attempt to stop sampling while waits are recorded.
	// They cannot pause, and would then cover more time than the samples do.
	ErrWaitsRun = errors.New("a recording of waits cannot pause")
)

// Enable starts the sampling of a recorder that was opened paused, or has been disabled.
func (r *Recorder) Enable() error {
	if err := r.samples.Enable(); err != nil {
		return err
	}
	if err := r.enableWaits(); err != nil {
		return err
	}
	return r.resume()
}

// Disable pauses the sampling. Metadata is still recorded.
func (r *Recorder) Disable() error {
	if r.waits != nil && r.waits.enabled {
		return ErrWaitsRun
	}
	return r.samples.Disable()
}

// Switch starts or pauses the events of one name, each with its group.
func (r *Recorder) Switch(name string, on bool) error {
	if r.waits != nil {
		return ErrWaitsRun
	}
	found := false
	for _, e := range r.samples.Events() {
		// A fallback may have added a modifier to the name that the user knows.
		if own := e.Spec().Name; own != name && strings.TrimSuffix(own, ":u") != name {
			continue
		}
		found = true
		act := e.Disable
		if on {
			act = e.Enable
		}
		if err := act(); err != nil {
			return err
		}
	}
	if !found {
		return ErrNoEvent
	}
	return r.resume()
}

// resume makes up for the metadata that a paused event did not bring.
func (r *Recorder) resume() error {
	if !r.mixed {
		return nil
	}
	return r.locked(r.catchUp)
}
