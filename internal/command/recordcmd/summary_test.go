package recordcmd

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/recorder"
)

func TestAdviceFitsTheCause(t *testing.T) {
	const slower = "sample less often, with -F or -c"
	for want, account := range map[string]recorder.Account{
		"": {Samples: 9, LostExact: true, RingFilled: true},
		"; lost 1 (10.00%): use larger rings, such as -m 4M":                    {Samples: 9, Lost: 1, LostExact: true, RingFilled: true},
		"; lost at least 1 (10.00%): use larger rings, such as -m 4M":           {Samples: 9, Lost: 1, RingFilled: true},
		"; lost 1 (10.00%): the rings had room, so " + slower:                   {Samples: 9, Lost: 1, LostExact: true},
		"; loss unknown, and a ring filled up: use larger rings, such as -m 4M": {Samples: 9, RingFilled: true},
		"; the hardware dropped 2: " + slower:                                   {Dropped: 2},
		"; the kernel throttled sampling 1 time: " + slower:                     {Throttles: 1},
	} {
		check(t, "the closing line", want, describeLoss(account))
	}
}
