//go:build wasip1

// The filter runs inside Envoy, as two plugins that share their counts: one
// counts exchanges and keeps the gate, the other answers the sidecar by running
// the drain rule. It imports only the SDK and the packages below this folder.
package main

import (
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm"
	"github.com/tetratelabs/proxy-wasm-go-sdk/proxywasm/types"

	"github.com/lameduck-mesh/lameduck/internal/filterapi"
)

func main() {}

func init() { proxywasm.SetVMContext(&vm{}) }

type vm struct{ types.DefaultVMContext }

func (*vm) NewPluginContext(uint32) types.PluginContext { return &plugin{} }

type plugin struct {
	types.DefaultPluginContext
	config filterapi.Config
	counts counts
}

func (p *plugin) OnPluginStart(int) types.OnPluginStartStatus {
	text, err := proxywasm.GetPluginConfiguration()
	if err == nil {
		p.config, err = filterapi.DecodeConfig(string(text))
	}
	if err != nil {
		proxywasm.LogError("reading the filter's configuration: " + err.Error())
		return types.OnPluginStartStatusFailed
	}
	p.counts = defineCounts(p.config.Generation)
	return types.OnPluginStartStatusOK
}

func (p *plugin) NewHttpContext(uint32) types.HttpContext {
	if p.config.Control {
		return &control{plugin: p}
	}
	return &exchange{plugin: p}
}

// survive lets the request go on after a panic. The counts may now be wrong, so
// it logs the line that makes the sidecar load the filter afresh.
func survive() {
	switch fault := recover().(type) {
	case nil:
	case error:
		proxywasm.LogCritical(filterapi.FaultText + ": " + fault.Error())
	case string:
		proxywasm.LogCritical(filterapi.FaultText + ": " + fault)
	default:
		proxywasm.LogCritical(filterapi.FaultText)
	}
}

// requestHeader is empty for a header that is absent.
func requestHeader(name string) string {
	value, _ := proxywasm.GetHttpRequestHeader(name)
	return value
}
