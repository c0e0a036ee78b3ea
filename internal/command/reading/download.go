package reading

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/symbol/debuginfod"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// downloader returns [object.Options.Download], which is nil unless DEBUGINFOD_URLS is set.
func downloader(cmd *cobra.Command) func(id []byte, kind string) (string, error) {
	client, err := debuginfod.FromEnvironment()
	if err != nil {
		cli.Noticef(cmd, "not using debuginfod: %v", err)
	}
	if client == nil {
		return nil
	}
	client.Check, client.Progress = object.CheckBuildID, func(text string) { cli.Noticef(cmd, "%s", text) }
	client.Create = litter.Create
	return client.Download
}
