package reading

import "github.com/spf13/cobra"

// RegisterWeight adds --weight, for a command that sums samples.
func (f *Flags) RegisterWeight(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Weight, "weight", "",
		"weigh samples by this `field` of their tracepoint, or by the latency of a pair of events")
}
