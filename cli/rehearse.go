package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-mesh/lameduck/cli/rehearse"
	"github.com/lameduck-mesh/lameduck/internal/statusapi"
)

// The bounds of --rate. Half the requests leave a port in TIME_WAIT for a minute, and Linux has 28,000 by default.
const minRate, maxRate = 1, 500

// rehearseFlags are the options, and the flags that have to be parsed into them.
type rehearseFlags struct {
	rehearse.Options
	headers []string
	data    string
	rate    int
	yes     bool
}

func rehearseCommand() *cobra.Command {
	var flags clusterFlags
	var output format
	var own rehearseFlags
	command := &cobra.Command{
		Use:   "rehearse deployment/NAME|statefulset/NAME|daemonset/NAME",
		Short: "Take a pod away under load, and say what was lost; the exit status is 1 if anything was",
		Example: "  lameduck rehearse -n shop deployment/web\n" +
			"  lameduck rehearse -n shop deployment/web --restart --url https://shop.example.com/health --yes",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := own.parse(args[0]); err != nil {
				return err
			}
			if flags.allNamespaces {
				return errors.New("a workload is of one namespace; give it with -n")
			}
			c, err := flags.connect()
			if err != nil {
				return err
			}
			report, err := c.rehearse(command, own)
			if err != nil {
				return err
			}
			if err := write(command.OutOrStdout(), output, report, printRehearsal); err != nil {
				return err
			}
			if report.Lost > 0 {
				return fmt.Errorf("requests lost: %d", report.Lost)
			}
			return nil
		},
	}
	flags.addTo(command)
	output.addTo(command)
	own.addTo(command)
	return command
}

func (f *rehearseFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.Path, "path", "/", "the path, with any query")
	flags.StringVar(&f.Plan.Method, "method", http.MethodGet, "the method")
	flags.StringArrayVar(&f.headers, "header", nil, "a header, as 'Name: value'; give it once for each")
	flags.StringVar(&f.data, "data", "", "the body")
	flags.IntVar(&f.rate, "rate", 20, "requests a second")
	flags.BoolVar(&f.Plan.HTTP2, "http2", false, "use HTTP/2")
	flags.DurationVar(&f.Plan.Timeout, "answer-timeout", 2*time.Minute, "when to give up on a request")
	flags.BoolVar(&f.Restart, "restart", false, "roll all the pods, in place of evicting one")
	flags.BoolVar(&f.Outside, "outside", false, "give the caller no sidecar")
	flags.StringVar(&f.Plan.URL, "url", "", "call this URL from this machine, and start no pod")
	flags.StringVar(&f.Service, "service", "", "the Service, if several lead to the workload")
	flags.StringVar(&f.Port, "port", "", "the Service's port, by name or number, if it has several")
	flags.StringVar(&f.Image, "image", "", "lameduck's image, for the caller (by default the control plane's)")
	flags.DurationVar(
		&f.Timeout,
		"timeout",
		15*time.Minute,
		"when to give up; the caller's pod ends by then at the latest",
	)
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask first")
	for _, inCluster := range []string{"path", "service", "port", "image"} {
		command.MarkFlagsMutuallyExclusive("url", inCluster)
	}
}

func (f *rehearseFlags) parse(target string) error {
	var isWorkload bool
	f.Workload, isWorkload = workloadName(target)
	address, urlErr := url.Parse(f.Plan.URL)
	isWhole := urlErr == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
	_, pathErr := url.ParseRequestURI(f.Path)
	switch {
	case !isWorkload:
		return errors.New("give a workload with its kind, such as deployment/web")
	case f.Plan.URL != "" && !isWhole:
		return errors.New("--url takes a whole URL, such as https://shop.example.com/health")
	case pathErr != nil || !strings.HasPrefix(f.Path, "/"):
		return errors.New("--path takes a path that starts with a slash, such as /health")
	case !httpguts.ValidHeaderFieldName(f.Plan.Method):
		return errors.New("--method takes one word, such as POST")
	case f.rate < minRate || f.rate > maxRate:
		return fmt.Errorf("--rate takes a number from %d to %d", minRate, maxRate)
	case f.Timeout <= 0 || f.Plan.Timeout <= 0:
		return errors.New("--timeout and --answer-timeout take a time above zero, such as 5m")
	}
	f.Plan.Method = strings.ToUpper(f.Plan.Method)
	f.Plan.Interval = time.Second / time.Duration(f.rate)
	f.Plan.Body = []byte(f.data)
	f.Plan.Header = http.Header{}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return errors.New("--header takes a name and a value on one line, such as 'Accept: text/html'")
		}
		f.Plan.Header.Add(name, strings.TrimSpace(value))
	}
	return nil
}

// rehearse runs a rehearsal. It writes its prompt and its progress to standard error, so that the output of -o json
// stays valid.
func (c *cluster) rehearse(command *cobra.Command, flags rehearseFlags) (rehearse.Report, error) {
	progress := command.ErrOrStderr()
	rehearsal, err := rehearse.Prepare(command.Context(), rehearse.Cluster{
		Client:          c.client,
		Namespace:       c.namespace,
		SystemNamespace: c.systemNamespace,
		Forward:         c.portForward,
		Get:             c.getFromPod,
		LastExit: func(ctx context.Context, pod *corev1.Pod) (*statusapi.Exit, error) {
			_, exit, err := c.lastExit(ctx, pod.Name, pod)
			return exit, err
		},
	}, flags.Options, progress)
	if err != nil {
		return rehearse.Report{}, err
	}
	fmt.Fprintln(progress, rehearsal.Intent())
	if !flags.yes {
		fmt.Fprint(progress, "Go on? [y/N] ")
		answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no answer is a no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return rehearse.Report{}, errors.New("nothing was changed; answer y, or give --yes")
		}
	}
	ctx, cancel := untilSignal(command)
	defer cancel()
	record, err := rehearsal.Run(ctx, progress)
	return rehearse.Judge(record), err
}

func printRehearsal(out io.Writer, report rehearse.Report) {
	rehearse.Print(out, report)
	printCauses(out, report.Advice)
}
