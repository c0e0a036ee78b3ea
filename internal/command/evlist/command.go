// Package evlist is the evlist command.
package evlist

import "github.com/spf13/cobra"

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{Use: "evlist", Hidden: true}
}
