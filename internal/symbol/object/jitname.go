package object

import (
	"regexp"
	"strings"
	"sync"
)

// The forms in which runtimes name one tier of a function. They are compiled at the first JIT's symbol.
var (
	// V8 writes JS:*run /srv/app.js:3:14. The mark after the colon is the tier.
	scriptName = lazyPattern(`^(?:JS|Eval|Script|Function|LazyCompile|InterpretedFunction):(?:[~^+*]'?)?(.* .*:\d+:\d+)$`)
	wasmName   = lazyPattern(`^JS:(.*-\d+)-(?:liftoff|turbofan)$`)
	// .NET writes void [app] Shop::Run(int32)[OptimizedTier1].
	methodName = lazyPattern(`^(.*::.*\))\[[A-Za-z0-9]+\]$`)
)

func lazyPattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// withoutTier returns the name that all compilations of a function share, if a JIT's name tells of a tier.
func withoutTier(name string) (string, bool) {
	for _, form := range []func() *regexp.Regexp{scriptName, wasmName, methodName} {
		match := form().FindStringSubmatch(name)
		if match == nil {
			continue
		}
		if match[1][0] == ' ' {
			return "<anonymous>" + match[1], true
		}
		return match[1], true
	}
	return name, false
}

// isResumed reports whether .NET has compiled some code to take over a call that was under way.
func isResumed(name string) bool { return strings.HasSuffix(name, "[OptimizedTier1OSR]") }

// shown returns a JIT's name for some code as reports have it. The caller holds the lock.
func (j *JIT) shown(name string) string {
	if j.store.options.Mangled {
		return name
	}
	if shown, known := j.names[name]; known {
		return shown
	}
	if j.names == nil {
		j.names = map[string]string{}
		j.tiered = map[string]bool{}
	}
	shown, tiered := withoutTier(name)
	if tiered {
		j.tiered[shown] = true
	} else {
		shown = j.store.shown(name)
	}
	j.names[name] = shown
	return shown
}

// Tiered reports whether a name that Symbol returned stands for every compilation of a function.
func (j *JIT) Tiered(name string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.tiered[name]
}
