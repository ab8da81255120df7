package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lameduck-mesh/lameduck/internal/chart"
	"github.com/lameduck-mesh/lameduck/internal/version"
)

var errNoCluster = errors.New("no cluster is configured; set KUBECONFIG or give --kubeconfig")

// cluster is kubectl's usual flags, and after connect the cluster that they name.
type cluster struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	everywhere bool
	system     string

	config *rest.Config
	client kubernetes.Interface
	// namespace is empty with -A.
	namespace string
}

func (c *cluster) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "the namespace (by default the context's)")
	flags.BoolVarP(&c.everywhere, "all-namespaces", "A", false, "look in every namespace")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "the kubeconfig context")
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig file")
	flags.StringVar(&c.overrides.AuthInfo.Impersonate, "as", "", "the user to impersonate")
	flags.StringVar(&c.overrides.Timeout, "request-timeout", "15s", "how long to wait for each answer of the API server")
	flags.StringVar(&c.system, "system-namespace", chart.SystemNamespace, "the control plane's namespace")

	_ = command.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		raw, _ := c.loader().RawConfig()
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	_ = command.RegisterFlagCompletionFunc("namespace", c.complete(func(ctx context.Context) (names []string) {
		if list, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}); err == nil {
			for _, item := range list.Items {
				names = append(names, item.Name)
			}
		}
		return names
	}))
}

func (c *cluster) complete(list func(context.Context) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
		defer cancel()
		if c.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return list(ctx), cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *cluster) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
}

func (c *cluster) connect() (err error) {
	loader := c.loader()
	if c.config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return errNoCluster
	} else if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c.config.UserAgent, c.config.QPS, c.config.WarningHandler = "lameduck/"+version.Number, -1, rest.NoWarnings{}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if c.everywhere {
		c.namespace = metav1.NamespaceAll
	}
	c.client, err = kubernetes.NewForConfig(c.config)
	return err
}
