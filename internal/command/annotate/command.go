// Package annotate is the annotate command.
package annotate

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "annotate", Hidden: true}
}
