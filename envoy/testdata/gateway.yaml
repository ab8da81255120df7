admin:
  address:
    pipe:
      path: /run/lameduck/admin.sock
bootstrap_extensions:
- name: envoy.bootstrap.internal_listener
  typed_config:
    '@type': type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener
cluster_manager:
  outlier_detection:
    event_log_path: /dev/stdout
dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    grpc_services:
    - envoy_grpc:
        cluster_name: sidecar
        retry_policy:
          retry_back_off:
            base_interval: 0.020s
            max_interval: 0.500s
    set_node_on_first_message_only: true
    transport_api_version: V3
  cds_config:
    api_config_source:
      api_type: GRPC
      grpc_services:
      - envoy_grpc:
          cluster_name: sidecar
          retry_policy:
            retry_back_off:
              base_interval: 0.020s
              max_interval: 0.500s
      set_node_on_first_message_only: true
      transport_api_version: V3
    resource_api_version: V3
  lds_config:
    api_config_source:
      api_type: GRPC
      grpc_services:
      - envoy_grpc:
          cluster_name: sidecar
          retry_policy:
            retry_back_off:
              base_interval: 0.020s
              max_interval: 0.500s
      set_node_on_first_message_only: true
      transport_api_version: V3
    resource_api_version: V3
layered_runtime:
  layers:
  - name: lameduck
    static_layer:
      envoy.reloadable_features.enable_send_rst_on_user_space_socket: false
      envoy.reloadable_features.http_reject_path_with_fragment: false
      re2.max_program_size.error_level: 1048576
  - admin_layer: {}
    name: admin
memory_allocator_manager:
  bytes_to_release: "16777216"
  memory_release_interval: 2s
node:
  cluster: lameduck
  id: test
overload_manager:
  actions:
  - name: envoy.overload_actions.reduce_timeouts
    triggers:
    - name: envoy.resource_monitors.injected_resource
      threshold:
        value: 0.5
    typed_config:
      '@type': type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - min_timeout: 1s
        timer: HTTP_DOWNSTREAM_CONNECTION_IDLE
  refresh_interval: 0.200s
  resource_monitors:
  - name: envoy.resource_monitors.injected_resource
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.resource_monitors.injected_resource.v3.InjectedResourceConfig
      filename: /run/lameduck/close-idle
static_resources:
  clusters:
  - circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    load_assignment:
      cluster_name: sidecar
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              pipe:
                path: /run/lameduck/xds.sock
    name: sidecar
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options: {}
  - alt_stat_name: pods
    circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    common_lb_config:
      healthy_panic_threshold: {}
      update_merge_window: 0s
    connect_timeout: 1s
    eds_cluster_config:
      eds_config:
        ads: {}
        initial_fetch_timeout: 1s
        resource_api_version: V3
      service_name: web
    lb_policy: LEAST_REQUEST
    name: web|pods
    outlier_detection:
      base_ejection_time: 1s
      consecutive_5xx: 1
      enforcing_success_rate: 0
      interval: 1s
      max_ejection_percent: 100
      max_ejection_time: 4s
    transport_socket_matches:
    - match:
        tls: required
      name: required
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            validation_context:
              verify_certificate_hash:
              - "0000000000000000000000000000000000000000000000000000000000000000"
          max_session_keys: 0
          sni: mesh.lameduck
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_response_headers_kb: 1024
        use_downstream_protocol_config:
          http_protocol_options:
            enable_trailers: true
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
          http2_protocol_options:
            allow_connect: true
            connection_keepalive:
              interval: 2s
              timeout: 7s
    upstream_bind_config:
      socket_options:
      - description: TCP_USER_TIMEOUT
        int_value: "8000"
        level: "6"
        name: "18"
    upstream_connection_options:
      tcp_keepalive:
        keepalive_interval: 1
        keepalive_probes: 4
        keepalive_time: 4
  - alt_stat_name: fallback
    circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    common_lb_config:
      healthy_panic_threshold: {}
      update_merge_window: 0s
    connect_timeout: 1s
    eds_cluster_config:
      eds_config:
        ads: {}
        initial_fetch_timeout: 1s
        resource_api_version: V3
      service_name: web
    lb_policy: LEAST_REQUEST
    name: web|fallback
    transport_socket_matches:
    - match:
        tls: required
      name: required
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            validation_context:
              verify_certificate_hash:
              - "0000000000000000000000000000000000000000000000000000000000000000"
          max_session_keys: 0
          sni: mesh.lameduck
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_response_headers_kb: 1024
        use_downstream_protocol_config:
          http_protocol_options:
            enable_trailers: true
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
          http2_protocol_options:
            allow_connect: true
    upstream_bind_config:
      socket_options:
      - description: TCP_USER_TIMEOUT
        int_value: "8000"
        level: "6"
        name: "18"
    upstream_connection_options:
      tcp_keepalive:
        keepalive_interval: 1
        keepalive_probes: 4
        keepalive_time: 4
  - alt_stat_name: calls
    circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    cluster_type:
      name: envoy.clusters.composite
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.clusters.composite.v3.ClusterConfig
        clusters:
        - name: web|pods
        - name: web|pods
        - name: web|pods
        - name: web|fallback
        - name: web|pods
        - name: web|pods
        - name: web|pods
        - name: web|fallback
        - name: web|pods
        - name: web|pods
        - name: web|pods
        - name: web|fallback
        - name: web|pods
        - name: web|pods
        - name: web|pods
        - name: web|fallback
    lb_policy: CLUSTER_PROVIDED
    name: web
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_response_headers_kb: 1024
        outlier_detection:
          error_matcher:
            http_response_headers_match:
              headers:
              - name: x-lameduck-undelivered
                string_match:
                  suffix: ' SECRET'
                treat_missing_header_as_empty: true
        use_downstream_protocol_config:
          http_protocol_options:
            enable_trailers: true
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
          http2_protocol_options:
            allow_connect: true
  listeners:
  - address:
      pipe:
        path: /run/lameduck/control.sock
    drain_type: MODIFY_ONLY
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - filter:
              header_filter:
                header:
                  name: :path
                  string_match:
                    exact: /mark
                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: mark
          common_http_protocol_options:
            idle_timeout: 0s
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
              dynamic_stats: false
              suppress_envoy_headers: true
          route_config:
            name: control
            request_headers_to_remove:
            - x-envoy-external-address
            - x-lameduck-upgrade
            - x-lameduck-destination
            virtual_hosts:
            - domains:
              - '*'
              name: control
              routes:
              - direct_response:
                  body:
                    inline_string: |
                      no filter
                  status: 202
                match:
                  prefix: ""
              - direct_response:
                  body:
                    inline_string: |
                      no filter
                  status: 202
                match:
                  connect_matcher: {}
          stat_prefix: control
      name: http
    name: control
  - address:
      socket_address:
        address: 127.0.0.1
        port_value: 8080
    connection_balance_config:
      exact_balance: {}
    enable_reuse_port: false
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - filter:
              and_filter:
                filters:
                - header_filter:
                    header:
                      invert_match: true
                      name: upgrade
                      present_match: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        exact: ""
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: accept
                      string_match:
                        exact: text/event-stream
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: requests
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          name: upgrade
                          present_match: true
                    - header_filter:
                        header:
                          name: :path
                          string_match:
                            exact: ""
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: accept
                          string_match:
                            exact: text/event-stream
                          treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: streams
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              or_filter:
                filters:
                - header_filter:
                    header:
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: probes
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: arrivals
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - header_filter:
                    header:
                      invert_match: true
                      name: x-lameduck-service
                      present_match: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: outside
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamPeriodic
                - runtime_filter:
                    runtime_key: lameduck.trace.open
                    use_independent_randomness: true
                - header_filter:
                    header:
                      invert_match: true
                      name: upgrade
                      present_match: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        exact: ""
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: accept
                      string_match:
                        exact: text/event-stream
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  answer: '%RESP(content-type):17%'
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: request
                  method: '%REQ(:method):32%'
                  path: '%PATH(NQ:PATH):256%'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamPeriodic
                - runtime_filter:
                    runtime_key: lameduck.trace.open
                    use_independent_randomness: true
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          name: upgrade
                          present_match: true
                    - header_filter:
                        header:
                          name: :path
                          string_match:
                            exact: ""
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: accept
                          string_match:
                            exact: text/event-stream
                          treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: :path
                      string_match:
                        prefix: /grpc.health.v1.Health/
                      treat_missing_header_as_empty: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  answer: '%RESP(content-type):17%'
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: stream
                  method: '%REQ(:method):32%'
                  path: '%PATH(NQ:PATH):256%'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - runtime_filter:
                    runtime_key: lameduck.trace.outside
                    use_independent_randomness: true
                - header_filter:
                    header:
                      invert_match: true
                      name: x-lameduck-service
                      present_match: true
                - header_filter:
                    header:
                      invert_match: true
                      name: user-agent
                      string_match:
                        safe_regex:
                          regex: (?:kube-probe/|Prometheus/)\C*
                      treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: outside
          access_log_options:
            access_log_flush_interval: 1s
            flush_access_log_on_new_request: true
          common_http_protocol_options:
            idle_timeout: 86400s
            max_headers_count: 10000
          delayed_close_timeout: 1s
          drain_timeout: 0.100s
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
              - remove: x-lameduck-service
              - remove: x-lameduck-upgrade
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-lameduck-upgrade
                    value: '%REQ(upgrade)%'
              - append:
                  append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: lameduck
          forward_client_cert_details: ALWAYS_FORWARD_ONLY
          generate_request_id: false
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
              dynamic_stats: false
              suppress_envoy_headers: true
              upstream_http_filters:
              - name: envoy.filters.http.header_mutation
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                  mutations:
                    request_mutations:
                    - remove: x-lameduck-service
                    - append:
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        header:
                          key: x-lameduck-service
                          value: '%UPSTREAM_METADATA(lameduck:name)%'
                    - append:
                        append_action: OVERWRITE_IF_EXISTS
                        header:
                          key: x-lameduck-service
                          value: '%UPSTREAM_METADATA(lameduck:name)% SECRET'
              - name: envoy.filters.http.upstream_codec
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec
          http_protocol_options:
            accept_http_10: true
            allow_custom_methods: true
            default_host_for_http_10: localhost
            enable_trailers: true
            header_key_format:
              stateful_formatter:
                name: preserve_case
                typed_config:
                  '@type': type.googleapis.com/envoy.extensions.http.header_formatters.preserve_case.v3.PreserveCaseFormatterConfig
                  forward_reason_phrase: true
            ignore_http_11_upgrade:
            - prefix: TLS/
          http2_protocol_options:
            allow_connect: true
          max_request_headers_kb: 1024
          proxy_100_continue: true
          route_config:
            ignore_port_in_host_matching: true
            name: gateway
            request_headers_to_remove:
            - x-envoy-external-address
            - x-lameduck-upgrade
            - x-lameduck-destination
            virtual_hosts:
            - domains:
              - web
              name: web
              routes:
              - match:
                  prefix: ""
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: web
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 15
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers
                  timeout: 0s
              - match:
                  connect_matcher: {}
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: web
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 15
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers
                  timeout: 0s
            - domains:
              - '*'
              name: '|unknown'
              routes:
              - direct_response:
                  body:
                    inline_string: |
                      no Service has this Host
                  status: 404
                match:
                  prefix: ""
              - direct_response:
                  body:
                    inline_string: |
                      no Service has this Host
                  status: 404
                match:
                  connect_matcher: {}
          server_header_transformation: PASS_THROUGH
          stat_prefix: inbound
          stream_idle_timeout: 0s
          upgrade_configs:
          - upgrade_type: lameduck
          - upgrade_type: CONNECT
          use_remote_address: true
      name: http
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
          common_tls_context:
            alpn_protocols:
            - http/1.1
            - h2
            tls_certificate_sds_secret_configs:
            - name: serving
              sds_config:
                api_config_source:
                  api_type: GRPC
                  grpc_services:
                  - envoy_grpc:
                      cluster_name: sidecar
                      retry_policy:
                        retry_back_off:
                          base_interval: 0.020s
                          max_interval: 0.500s
                  set_node_on_first_message_only: true
                  transport_api_version: V3
                resource_api_version: V3
    name: gateway
    socket_options:
    - description: TCP_NOTSENT_LOWAT
      int_value: "16384"
      level: "6"
      name: "25"
stats_config:
  stats_matcher:
    inclusion_list:
      patterns:
      - prefix: own.
      - prefix: wasmcustom.
      - exact: http.inbound.downstream_rq_active
      - exact: tcp_started.rbac.shadow_allowed
      - exact: http.inbound.downstream_cx_tx_bytes_buffered
      - exact: tcp.tcp.downstream_cx_tx_bytes_buffered
      - exact: cluster_manager.warming_clusters
      - exact: cluster.calls.upstream_rq_retry
      - exact: cluster.calls.retry_or_shadow_abandoned
      - exact: cluster.pods.outlier_detection.ejections_enforced_total
      - exact: cluster.pods.outlier_detection.ejections_active
      - exact: cluster.fallback.upstream_rq_total
  use_all_default_tags: false
stats_flush_on_admin: true
watchdogs:
  main_thread_watchdog:
    kill_timeout: 0s
    megamiss_timeout: 20s
    miss_timeout: 10s
  worker_watchdog:
    kill_timeout: 60s
    megamiss_timeout: 20s
    miss_timeout: 10s
