package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// reloadRulesTimeout keeps a store that hangs from holding up every later reload.
const reloadRulesTimeout = time.Minute

func readRules(dir string) (*workspace.Tree, []lang.Source, error) {
	tree, err := workspace.Scan(dir)
	if err != nil {
		return nil, nil, err
	}
	sources, err := tree.Load(tree.Stacks()...)
	return tree, sources, err
}

// checkRules returns the errors that lint finds in the workspace dir, which may be "" for none.
func checkRules(dir string) error {
	if dir == "" {
		return nil
	}
	tree, sources, err := readRules(dir)
	if err != nil {
		return err
	}
	diagnostics, _ := lang.Lint(sources, Handlers())
	return rulesError(tree, diagnostics)
}

// rulesError shows the errors among diagnostics. It is nil if they are all warnings.
func rulesError(tree *workspace.Tree, diagnostics []lang.Diagnostic) error {
	var report strings.Builder
	errs, _ := tree.Report(&report, slices.DeleteFunc(diagnostics, func(d lang.Diagnostic) bool { return d.Warning }))
	if errs == 0 {
		return nil
	}
	return fmt.Errorf("%s in the rules\n%s", plain.Count(errs, "error"), strings.TrimSuffix(report.String(), "\n"))
}

// applyRules deploys every stack of the workspace dir for the default tenant, all or none. dir may be "" for none.
func (n *Node) applyRules(ctx context.Context, dir string) error {
	if dir == "" {
		return nil
	}
	tree, sources, err := readRules(dir)
	if err != nil {
		return err
	}
	// A sink that is behind must not refuse the push: it could catch up only in a daemon that has started.
	result, err := n.Control.Stacks.KeepingSinks().Push(ctx, route.DefaultTenant, sources)
	if refused, ok := errors.AsType[*lang.RulesError](err); ok {
		return rulesError(tree, refused.Diagnostics)
	}
	if err != nil {
		return err
	}
	for _, f := range append(tree.Skipped(), tree.Findings(result.Warnings)...) {
		n.logger.Warn("warning in the rules", zap.String("file", f.File), zap.Int("line", f.Line), zap.String("warning", f.Message))
	}
	for _, p := range result.Stacks {
		n.logger.Info("stack pushed", zap.String("by", "--rules"), zap.String("tenant", route.DefaultTenant), zap.String("stack", p.Stack),
			zap.Int("version", p.Version), zap.Bool("changed", p.Changed), zap.Bool("activated", p.Activated))
	}
	if err := n.warnOfLeftovers(ctx, tree.Stacks()); err != nil { // The new rules are in force all the same.
		n.logger.Warn("cannot list the stacks and sinks that --rules lacks", zap.Error(err))
	}
	return nil
}

// warnOfLeftovers names the stacks and sinks that go on although the workspace lacks them. Such a
// stack is not deactivated, because it may have been pushed from elsewhere.
func (n *Node) warnOfLeftovers(ctx context.Context, applied []string) error {
	stacks, err := n.Control.Stacks.List(ctx, route.DefaultTenant)
	if err != nil {
		return err
	}
	for _, s := range stacks {
		if s.Active && !slices.Contains(applied, s.Name) {
			n.logger.Warn("a stack that --rules lacks stays active; `txco deactivate` takes it out of service", zap.String("stack", s.Name))
		}
	}
	sinks, err := n.Control.Sinks.List(ctx, route.DefaultTenant)
	if err != nil {
		return err
	}
	for _, s := range slices.DeleteFunc(sinks, func(s control.Sink) bool { return !s.Removed }) {
		n.logger.Warn("a removed sink stays until it has caught up; `txco sinks skip` gives up its records",
			zap.String("stack", s.Stack), zap.String("sink", s.Name), zap.Int64("pending", s.Pending), zap.Int64("rejected", s.Rejected))
	}
	return nil
}

func (n *Node) reloadRules(o *Options) error {
	ctx, cancel := context.WithTimeout(context.Background(), reloadRulesTimeout)
	defer cancel()
	return n.applyRules(ctx, o.Files.Rules)
}
