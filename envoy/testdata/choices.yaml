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
      envoy.reloadable_features.http_inspector_use_balsa_parser: true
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
    - name: envoy.overload_actions.reduce_timeouts.file
      threshold:
        value: 0.5
    typed_config:
      '@type': type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig
      timer_scale_factors:
      - min_timeout: 1s
        timer: HTTP_DOWNSTREAM_CONNECTION_IDLE
  - name: envoy.overload_actions.stop_accepting_requests
    triggers:
    - name: envoy.overload_actions.stop_accepting_requests.file
      threshold:
        value: 0.5
  refresh_interval: 0.200s
  resource_monitors:
  - name: envoy.overload_actions.reduce_timeouts.file
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.resource_monitors.injected_resource.v3.InjectedResourceConfig
      filename: /run/lameduck/close-idle
  - name: envoy.overload_actions.stop_accepting_requests.file
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.resource_monitors.injected_resource.v3.InjectedResourceConfig
      filename: /run/lameduck/shed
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
  - circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    load_assignment:
      cluster_name: waiting-room
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              pipe:
                path: /run/lameduck/wait.sock
          metadata:
            filter_metadata:
              lameduck:
                local: "true"
                name: local
    name: waiting-room
    per_connection_buffer_limit_bytes: 16384
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_response_headers_kb: 1024
        explicit_http_config:
          http_protocol_options: {}
  - circuit_breakers:
      thresholds:
      - max_connections: 4294967295
        max_pending_requests: 4294967295
        max_requests: 4294967295
        max_retries: 4294967295
    load_assignment:
      cluster_name: replay
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              envoy_internal_address:
                server_listener_name: replay
          metadata:
            filter_metadata:
              lameduck:
                local: "true"
                name: local
    name: replay
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
          max_response_headers_kb: 1024
        http_filters:
        - name: envoy.filters.http.header_mutation
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
            mutations:
              request_mutations:
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-lameduck-service
                    value: local %UPSTREAM_REQUEST_ATTEMPT_COUNT% 1 0 SECRET
        - name: envoy.filters.http.upstream_codec
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 16383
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
      service_name: orders
    lb_policy: LEAST_REQUEST
    least_request_lb_config:
      active_request_bias: {}
      slow_start_config:
        slow_start_window: 20s
    name: orders|pods
    outlier_detection:
      base_ejection_time: 1s
      consecutive_5xx: 1
      enforcing_success_rate: 0
      interval: 1s
      max_ejection_percent: 100
      max_ejection_time: 60s
    per_connection_buffer_limit_bytes: 32768
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 5s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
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
    connect_timeout: 1s
    load_assignment:
      cluster_name: orders|fallback
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.96.0.8
                port_value: 80
          metadata:
            filter_metadata:
              lameduck:
                name: '*'
    name: orders|fallback
    per_connection_buffer_limit_bytes: 32768
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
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
      name: envoy.clusters.aggregate
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
        clusters:
        - orders|fallback
    common_lb_config:
      healthy_panic_threshold: {}
    lb_policy: CLUSTER_PROVIDED
    name: orders|either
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
        - name: orders|either
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
    lb_policy: CLUSTER_PROVIDED
    name: orders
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: orders|either
        - name: replay
    lb_policy: CLUSTER_PROVIDED
    name: orders|replayable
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: orders|either
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
        - name: orders|fallback
        - name: orders|fallback
        - name: orders|fallback
        - name: waiting-room
    connection_pool_per_downstream_connection: true
    lb_policy: CLUSTER_PROVIDED
    name: orders|per-client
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
      service_name: orders
    lb_policy: LEAST_REQUEST
    least_request_lb_config:
      active_request_bias: {}
      slow_start_config:
        slow_start_window: 20s
    name: orders|bulk|pods
    outlier_detection:
      base_ejection_time: 1s
      consecutive_5xx: 1
      enforcing_success_rate: 0
      interval: 1s
      max_ejection_percent: 100
      max_ejection_time: 60s
    per_connection_buffer_limit_bytes: 32768
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 5s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
    upstream_bind_config: {}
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
    connect_timeout: 1s
    load_assignment:
      cluster_name: orders|bulk|fallback
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.96.0.8
                port_value: 80
          metadata:
            filter_metadata:
              lameduck:
                name: '*'
    name: orders|bulk|fallback
    per_connection_buffer_limit_bytes: 32768
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
    upstream_bind_config: {}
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
      name: envoy.clusters.aggregate
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
        clusters:
        - orders|bulk|fallback
    common_lb_config:
      healthy_panic_threshold: {}
    lb_policy: CLUSTER_PROVIDED
    name: orders|bulk|either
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
        - name: orders|bulk|either
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: orders|bulk|fallback
        - name: waiting-room
    lb_policy: CLUSTER_PROVIDED
    name: orders|bulk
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: orders|bulk|either
        - name: replay
    lb_policy: CLUSTER_PROVIDED
    name: orders|bulk|replayable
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
      service_name: unmeshed
    name: unmeshed|pods
    outlier_detection:
      base_ejection_time: 1s
      consecutive_5xx: 1
      enforcing_success_rate: 0
      interval: 1s
      max_ejection_percent: 100
      max_ejection_time: 60s
    per_connection_buffer_limit_bytes: 32768
    round_robin_lb_config:
      slow_start_config:
        slow_start_window: 60s
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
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
      service_name: unmeshed
    name: unmeshed|fallback
    per_connection_buffer_limit_bytes: 32768
    round_robin_lb_config:
      slow_start_config:
        slow_start_window: 60s
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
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
      name: envoy.clusters.aggregate
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
        clusters:
        - unmeshed|pods
        - unmeshed|fallback
    common_lb_config:
      healthy_panic_threshold: {}
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|either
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
        - name: unmeshed|either
        - name: unmeshed|pods
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: unmeshed|either
        - name: replay
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|replayable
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: unmeshed|either
        - name: unmeshed|pods
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
        - name: unmeshed|pods
        - name: unmeshed|fallback
        - name: unmeshed|pods
        - name: waiting-room
    connection_pool_per_downstream_connection: true
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|per-client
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
      service_name: unmeshed
    name: unmeshed|bulk|pods
    outlier_detection:
      base_ejection_time: 1s
      consecutive_5xx: 1
      enforcing_success_rate: 0
      interval: 1s
      max_ejection_percent: 100
      max_ejection_time: 60s
    per_connection_buffer_limit_bytes: 32768
    round_robin_lb_config:
      slow_start_config:
        slow_start_window: 60s
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
    upstream_bind_config: {}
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
      service_name: unmeshed
    name: unmeshed|bulk|fallback
    per_connection_buffer_limit_bytes: 32768
    round_robin_lb_config:
      slow_start_config:
        slow_start_window: 60s
    type: EDS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        common_http_protocol_options:
          idle_timeout: 0.500s
          max_headers_count: 10000
          max_requests_per_connection: 200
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 8191
    upstream_bind_config: {}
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
      name: envoy.clusters.aggregate
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.clusters.aggregate.v3.ClusterConfig
        clusters:
        - unmeshed|bulk|pods
        - unmeshed|bulk|fallback
    common_lb_config:
      healthy_panic_threshold: {}
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|bulk|either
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
        - name: unmeshed|bulk|either
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
        - name: unmeshed|bulk|pods
        - name: unmeshed|bulk|fallback
        - name: unmeshed|bulk|pods
        - name: waiting-room
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|bulk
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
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
        - name: unmeshed|bulk|either
        - name: replay
    lb_policy: CLUSTER_PROVIDED
    name: unmeshed|bulk|replayable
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 65536
            max_concurrent_streams: 2147483647
  listeners:
  - address:
      pipe:
        path: /run/lameduck/control.sock
    bypass_overload_manager: true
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
          - config_discovery:
              apply_default_config_without_warming: true
              config_source:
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
              default_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              type_urls:
              - type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
            name: lameduck-control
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
            - x-lameduck-connection
            - x-lameduck-keep-body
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
    per_connection_buffer_limit_bytes: 32768
  - bypass_overload_manager: true
    drain_type: MODIFY_ONLY
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
                    - header_filter:
                        header:
                          name: x-lameduck-service
                          string_match:
                            safe_regex:
                              regex: \S+ 2 .*
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          invert_match: true
                          name: x-lameduck-service
                          string_match:
                            safe_regex:
                              regex: \S+ 2 (0 \d+|\d+ [1-9]\d?\d?) .*
                          treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: replays
                value_fixed: "1"
              stats_scope:
                prefix: own
          access_log_options:
            flush_access_log_on_new_request: true
          common_http_protocol_options:
            idle_timeout: 0s
            max_headers_count: 10000
          delayed_close_timeout: 0s
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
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
                          value: '%UPSTREAM_METADATA(lameduck:name)% %UPSTREAM_REQUEST_ATTEMPT_COUNT%
                            %UPSTREAM_WIRE_BYTES_SENT% %UPSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED%
                            %PROTOCOL% %COMMON_DURATION(DS_CX_BEG:DS_RX_BEG:ms)% SECRET'
                    - remove: x-lameduck-called
                    - append:
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        header:
                          key: x-lameduck-called
                          value: '%UPSTREAM_METADATA(lameduck:local)%'
                    - append:
                        append_action: OVERWRITE_IF_EXISTS
                        header:
                          key: x-lameduck-called
                          value: '%UPSTREAM_CLUSTER_RAW%'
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 2147483647
          local_reply_config:
            mappers:
            - filter:
                response_flag_filter:
                  flags:
                  - UC
                  - UR
                  - LR
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: reset
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-undelivered
                  value: '----------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------
                    SECRET unanswered'
            - filter:
                response_flag_filter:
                  flags:
                  - UF
                  - UH
                  - NC
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: no-pod
            - filter:
                status_code_filter:
                  comparison:
                    value:
                      default_value: 507
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: overloaded
          max_request_headers_kb: 1024
          proxy_100_continue: true
          route_config:
            name: replay
            request_headers_to_remove:
            - x-envoy-external-address
            - x-lameduck-upgrade
            - x-lameduck-destination
            - x-lameduck-connection
            - x-lameduck-keep-body
            virtual_hosts:
            - domains:
              - '*'
              name: replay
              routes:
              - match:
                  headers:
                  - name: x-lameduck-service
                    string_match:
                      safe_regex:
                        regex: \S+ 2 (0 \d+|\d+ [1-9]\d?\d?) .*
                    treat_missing_header_as_empty: true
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
                  cluster: replay
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: retriable-headers
                  timeout: 0s
              - match:
                  prefix: ""
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                route:
                  cluster_header: x-lameduck-called
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-service
                    string_match:
                      safe_regex:
                        regex: \S+ 2 (0 \d+|\d+ [1-9]\d?\d?) .*
                    treat_missing_header_as_empty: true
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: replay
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: retriable-headers
                  timeout: 0s
              - match:
                  connect_matcher: {}
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                route:
                  cluster_header: x-lameduck-called
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
          server_header_transformation: PASS_THROUGH
          skip_xff_append: true
          stat_prefix: replay
          stream_idle_timeout: 0s
          upgrade_configs:
          - upgrade_type: lameduck
          - upgrade_type: CONNECT
          use_remote_address: true
          xff_num_trusted_hops: 1
      name: http
    internal_listener: {}
    name: replay
    per_connection_buffer_limit_bytes: 32768
  - address:
      socket_address:
        address: 127.0.0.1
        port_value: 8080
    connection_balance_config:
      exact_balance: {}
    continue_on_listener_filters_timeout: true
    enable_reuse_port: false
    filter_chain_matcher:
      matcher_tree:
        exact_match_map:
          map:
            tls:
              action:
                name: http
                typed_config:
                  '@type': type.googleapis.com/google.protobuf.StringValue
                  value: http
        input:
          name: TransportProtocolInput
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.TransportProtocolInput
      on_no_match:
        matcher:
          matcher_tree:
            exact_match_map:
              map:
                '''h2c''':
                  action:
                    name: http2
                    typed_config:
                      '@type': type.googleapis.com/google.protobuf.StringValue
                      value: http2
                '''http/1.0''':
                  action:
                    name: http
                    typed_config:
                      '@type': type.googleapis.com/google.protobuf.StringValue
                      value: http
                '''http/1.1''':
                  action:
                    name: http
                    typed_config:
                      '@type': type.googleapis.com/google.protobuf.StringValue
                      value: http
            input:
              name: ApplicationProtocolInput
              typed_config:
                '@type': type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.ApplicationProtocolInput
          on_no_match:
            matcher:
              matcher_tree:
                exact_match_map:
                  map:
                    "true":
                      action:
                        name: http
                        typed_config:
                          '@type': type.googleapis.com/google.protobuf.StringValue
                          value: http
                input:
                  name: FilterStateInput
                  typed_config:
                    '@type': type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.FilterStateInput
                    key: lameduck.spoke
              on_no_match:
                action:
                  name: http
                  typed_config:
                    '@type': type.googleapis.com/google.protobuf.StringValue
                    value: http
    filter_chains:
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamPeriodic
                    - runtime_filter:
                        runtime_key: lameduck.trace.open
                        use_independent_randomness: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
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
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              name: :method
                              string_match:
                                exact: POST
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
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamPeriodic
                    - runtime_filter:
                        runtime_key: lameduck.trace.open
                        use_independent_randomness: true
                - and_filter:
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
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: accept
                                  string_match:
                                    exact: text/event-stream
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    exact: POST
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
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
                                  regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                    Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                              treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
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
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamStart
                    - runtime_filter:
                        runtime_key: lameduck.trace.outside
                        use_independent_randomness: true
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: outside
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamStart
                    - runtime_filter:
                        runtime_key: lameduck.trace.outside
                        use_independent_randomness: true
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: x-lameduck-service
                              present_match: true
                        - header_filter:
                            header:
                              name: x-lameduck-service
                              string_match:
                                contains: ' hand-off '
                              treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: outside-request
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamEnd
                    - duration_filter:
                        comparison:
                          op: GE
                          value:
                            default_value: 500
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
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
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              name: :method
                              string_match:
                                exact: POST
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  answer: '%RESP(content-type):17%'
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: slow
                  method: '%REQ(:method):32%'
                  took: '%DURATION%ms'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - and_filter:
                    filters:
                    - response_flag_filter:
                        flags:
                        - UC
                        - UR
                        - LR
                        - UPE
                    - header_filter:
                        header:
                          invert_match: true
                          name: upgrade
                          present_match: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: cut
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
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
                          regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                      treat_missing_header_as_empty: true
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          invert_match: true
                          name: user-agent
                          string_match:
                            safe_regex:
                              regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                Agent/|otelcol)\C*
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          invert_match: true
                          name: :method
                          string_match:
                            safe_regex:
                              regex: GET|HEAD
                          treat_missing_header_as_empty: true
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
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          invert_match: true
                          name: accept
                          string_match:
                            exact: text/event-stream
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: :method
                          string_match:
                            exact: POST
                          treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: requests.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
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
                    - and_filter:
                        filters:
                        - header_filter:
                            header:
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                exact: POST
                              treat_missing_header_as_empty: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: streams.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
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
                          regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                      treat_missing_header_as_empty: true
                - and_filter:
                    filters:
                    - header_filter:
                        header:
                          name: user-agent
                          string_match:
                            safe_regex:
                              regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                Agent/|otelcol)\C*
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: :method
                          string_match:
                            safe_regex:
                              regex: GET|HEAD
                          treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: probes.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: requests.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: cluster
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: x-lameduck-service
                              present_match: true
                        - header_filter:
                            header:
                              name: x-lameduck-service
                              string_match:
                                contains: ' hand-off '
                              treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: app.vcluster.outside.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: vhost
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: app.vcluster.checks.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: vhost
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - or_filter:
                    filters:
                    - grpc_status_filter:
                        statuses:
                        - UNAVAILABLE
                        - PERMISSION_DENIED
                    - status_code_filter:
                        comparison:
                          value:
                            default_value: 507
                    - and_filter:
                        filters:
                        - response_flag_filter:
                            flags:
                            - UC
                            - UR
                            - LR
                            - UPE
                        - header_filter:
                            header:
                              invert_match: true
                              name: upgrade
                              present_match: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  cause: '%RESP(x-lameduck-failure):32%'
                  cluster: '%UPSTREAM_CLUSTER_RAW%'
                  details: '%RESPONSE_CODE_DETAILS%'
                  found: '%DYNAMIC_METADATA(envoy.filters.http.ext_authz:service)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: call-failure
                  mark: '%DYNAMIC_METADATA(lameduck:mark):1%'
                  method: '%REQ(:method):32%'
                  service: '%METADATA(ROUTE:lameduck:service)%'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              histograms:
              - stat:
                  name: calls
                  tags:
                  - name: kind
                    value_format: '%METADATA(ROUTE:lameduck:service)% %RESPONSE_CODE%
                      %GRPC_STATUS(NUMBER)%'
                unit: Milliseconds
                value_format: '%DURATION%'
              stats_scope:
                max_histograms: 2000
                prefix: metrics
                sharing_name: metrics
          access_log_options:
            access_log_flush_interval: 1s
            flush_access_log_on_new_request: true
          common_http_protocol_options:
            idle_timeout: 86400s
            max_headers_count: 10000
          delayed_close_timeout: 0s
          drain_timeout: 0.100s
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
              - remove: x-lameduck-service
              - remove: x-lameduck-keep-body
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-lameduck-connection
                    value: '%PROTOCOL%'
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
          - config_discovery:
              apply_default_config_without_warming: true
              config_source:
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
              default_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              type_urls:
              - type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
            name: lameduck-count
          - disabled: true
            name: keep-body
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              failure_mode_allow: true
              forward_rules:
                allowed_headers:
                  patterns:
                  - exact: content-length
                  - exact: :status
              grpc_service:
                envoy_grpc:
                  cluster_name: sidecar
                  retry_policy:
                    retry_back_off:
                      base_interval: 0.020s
                      max_interval: 0.500s
              message_timeout: 1s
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
                          value: '%UPSTREAM_METADATA(lameduck:name)% %UPSTREAM_REQUEST_ATTEMPT_COUNT%
                            %UPSTREAM_WIRE_BYTES_SENT% %UPSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED%
                            %PROTOCOL% %COMMON_DURATION(DS_CX_BEG:DS_RX_BEG:ms)% SECRET'
                    - remove: x-lameduck-called
                    - append:
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        header:
                          key: x-lameduck-called
                          value: '%UPSTREAM_METADATA(lameduck:local)%'
                    - append:
                        append_action: OVERWRITE_IF_EXISTS
                        header:
                          key: x-lameduck-called
                          value: '%ROUTE_NAME%'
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 2147483647
          local_reply_config:
            mappers:
            - filter:
                response_flag_filter:
                  flags:
                  - UC
                  - UR
                  - LR
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: reset
            - filter:
                response_flag_filter:
                  flags:
                  - UF
                  - UH
                  - NC
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: no-pod
            - filter:
                status_code_filter:
                  comparison:
                    value:
                      default_value: 507
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: overloaded
          max_request_headers_kb: 1024
          proxy_100_continue: true
          request_headers_timeout: 60s
          route_config:
            ignore_port_in_host_matching: true
            name: gateway
            request_headers_to_remove:
            - x-envoy-external-address
            - x-lameduck-upgrade
            - x-lameduck-destination
            - x-lameduck-connection
            - x-lameduck-keep-body
            virtual_hosts:
            - domains:
              - orders
              name: orders
              routes:
              - match:
                  headers:
                  - name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
              - unmeshed
              name: unmeshed
              routes:
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
    - filters:
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          access_log:
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamPeriodic
                    - runtime_filter:
                        runtime_key: lameduck.trace.open
                        use_independent_randomness: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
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
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              name: :method
                              string_match:
                                exact: POST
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
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamPeriodic
                    - runtime_filter:
                        runtime_key: lameduck.trace.open
                        use_independent_randomness: true
                - and_filter:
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
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: accept
                                  string_match:
                                    exact: text/event-stream
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    exact: POST
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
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
                                  regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                    Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                              treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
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
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamStart
                    - runtime_filter:
                        runtime_key: lameduck.trace.outside
                        use_independent_randomness: true
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: outside
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamStart
                    - runtime_filter:
                        runtime_key: lameduck.trace.outside
                        use_independent_randomness: true
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: x-lameduck-service
                              present_match: true
                        - header_filter:
                            header:
                              name: x-lameduck-service
                              string_match:
                                contains: ' hand-off '
                              treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: outside-request
          - filter:
              and_filter:
                filters:
                - and_filter:
                    filters:
                    - log_type_filter:
                        types:
                        - DownstreamEnd
                    - duration_filter:
                        comparison:
                          op: GE
                          value:
                            default_value: 500
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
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
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              name: :method
                              string_match:
                                exact: POST
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  answer: '%RESP(content-type):17%'
                  began: '%START_TIME(%s%9f)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: slow
                  method: '%REQ(:method):32%'
                  took: '%DURATION%ms'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - and_filter:
                    filters:
                    - response_flag_filter:
                        flags:
                        - UC
                        - UR
                        - LR
                        - UPE
                    - header_filter:
                        header:
                          invert_match: true
                          name: upgrade
                          present_match: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: cut
                value_fixed: "1"
              stats_scope:
                prefix: own
          - filter:
              and_filter:
                filters:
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
                          regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                      treat_missing_header_as_empty: true
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          invert_match: true
                          name: user-agent
                          string_match:
                            safe_regex:
                              regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                Agent/|otelcol)\C*
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          invert_match: true
                          name: :method
                          string_match:
                            safe_regex:
                              regex: GET|HEAD
                          treat_missing_header_as_empty: true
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
                - or_filter:
                    filters:
                    - header_filter:
                        header:
                          invert_match: true
                          name: accept
                          string_match:
                            exact: text/event-stream
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: :method
                          string_match:
                            exact: POST
                          treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: requests.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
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
                    - and_filter:
                        filters:
                        - header_filter:
                            header:
                              name: accept
                              string_match:
                                exact: text/event-stream
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                exact: POST
                              treat_missing_header_as_empty: true
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: streams.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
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
                          regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                            Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                      treat_missing_header_as_empty: true
                - and_filter:
                    filters:
                    - header_filter:
                        header:
                          name: user-agent
                          string_match:
                            safe_regex:
                              regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                Agent/|otelcol)\C*
                          treat_missing_header_as_empty: true
                    - header_filter:
                        header:
                          name: :method
                          string_match:
                            safe_regex:
                              regex: GET|HEAD
                          treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              gauges:
              - add_subtract:
                  add_log_type: DownstreamStart
                  sub_log_type: DownstreamEnd
                stat:
                  name: probes.upstream_rq_active
                value_fixed: "1"
              stats_scope:
                prefix: cluster
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: requests.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: cluster
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: x-lameduck-service
                              present_match: true
                        - header_filter:
                            header:
                              name: x-lameduck-service
                              string_match:
                                contains: ' hand-off '
                              treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: app.vcluster.outside.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: vhost
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamStart
                - and_filter:
                    filters:
                    - or_filter:
                        filters:
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: :path
                                  string_match:
                                    prefix: /grpc.health.v1.Health/
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                        Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                                  treat_missing_header_as_empty: true
                        - and_filter:
                            filters:
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
                    - and_filter:
                        filters:
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    prefix: kube-probe/
                                  treat_missing_header_as_empty: true
                        - or_filter:
                            filters:
                            - header_filter:
                                header:
                                  name: x-lameduck-service
                                  present_match: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: user-agent
                                  string_match:
                                    safe_regex:
                                      regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                        Agent/|otelcol)\C*
                                  treat_missing_header_as_empty: true
                            - header_filter:
                                header:
                                  invert_match: true
                                  name: :method
                                  string_match:
                                    safe_regex:
                                      regex: GET|HEAD
                                  treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              counters:
              - stat:
                  name: app.vcluster.checks.upstream_rq_total
                value_fixed: "1"
              stats_scope:
                prefix: vhost
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - or_filter:
                    filters:
                    - grpc_status_filter:
                        statuses:
                        - UNAVAILABLE
                        - PERMISSION_DENIED
                    - status_code_filter:
                        comparison:
                          value:
                            default_value: 507
                    - and_filter:
                        filters:
                        - response_flag_filter:
                            flags:
                            - UC
                            - UR
                            - LR
                            - UPE
                        - header_filter:
                            header:
                              invert_match: true
                              name: upgrade
                              present_match: true
            name: envoy.access_loggers.stdout
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  began: '%START_TIME(%s%9f)%'
                  cause: '%RESP(x-lameduck-failure):32%'
                  cluster: '%UPSTREAM_CLUSTER_RAW%'
                  details: '%RESPONSE_CODE_DETAILS%'
                  found: '%DYNAMIC_METADATA(envoy.filters.http.ext_authz:service)%'
                  from: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS%'
                  kind: call-failure
                  mark: '%DYNAMIC_METADATA(lameduck:mark):1%'
                  method: '%REQ(:method):32%'
                  service: '%METADATA(ROUTE:lameduck:service)%'
          - filter:
              and_filter:
                filters:
                - log_type_filter:
                    types:
                    - DownstreamEnd
                - and_filter:
                    filters:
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
                              regex: (?:kube-probe/|ELB-HealthChecker/|GoogleHC/|Load
                                Balancer Agent|Edge Health Probe|Envoy/HC)\C*
                          treat_missing_header_as_empty: true
                    - or_filter:
                        filters:
                        - header_filter:
                            header:
                              invert_match: true
                              name: user-agent
                              string_match:
                                safe_regex:
                                  regex: (?:Prometheus/|vm_promscrape|vmagent|Alloy/|GrafanaAgent/|Datadog
                                    Agent/|otelcol)\C*
                              treat_missing_header_as_empty: true
                        - header_filter:
                            header:
                              invert_match: true
                              name: :method
                              string_match:
                                safe_regex:
                                  regex: GET|HEAD
                              treat_missing_header_as_empty: true
            name: envoy.access_loggers.stats
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
              histograms:
              - stat:
                  name: calls
                  tags:
                  - name: kind
                    value_format: '%METADATA(ROUTE:lameduck:service)% %RESPONSE_CODE%
                      %GRPC_STATUS(NUMBER)%'
                unit: Milliseconds
                value_format: '%DURATION%'
              stats_scope:
                max_histograms: 2000
                prefix: metrics
                sharing_name: metrics
          access_log_options:
            access_log_flush_interval: 1s
            flush_access_log_on_new_request: true
          common_http_protocol_options:
            idle_timeout: 86400s
            max_headers_count: 10000
          delayed_close_timeout: 3600s
          drain_timeout: 0.100s
          early_header_mutation_extensions:
          - name: envoy.http.early_header_mutation.header_mutation
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
              mutations:
              - remove: x-lameduck-service
              - remove: x-lameduck-keep-body
              - append:
                  append_action: OVERWRITE_IF_EXISTS_OR_ADD
                  header:
                    key: x-lameduck-connection
                    value: '%PROTOCOL%'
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
          - config_discovery:
              apply_default_config_without_warming: true
              config_source:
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
              default_config:
                '@type': type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              type_urls:
              - type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
              - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
            name: lameduck-count
          - disabled: true
            name: keep-body
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              failure_mode_allow: true
              forward_rules:
                allowed_headers:
                  patterns:
                  - exact: content-length
                  - exact: :status
              grpc_service:
                envoy_grpc:
                  cluster_name: sidecar
                  retry_policy:
                    retry_back_off:
                      base_interval: 0.020s
                      max_interval: 0.500s
              message_timeout: 1s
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
                          value: '%UPSTREAM_METADATA(lameduck:name)% %UPSTREAM_REQUEST_ATTEMPT_COUNT%
                            %UPSTREAM_WIRE_BYTES_SENT% %UPSTREAM_DECOMPRESSED_HEADER_BYTES_RECEIVED%
                            %PROTOCOL% %COMMON_DURATION(DS_CX_BEG:DS_RX_BEG:ms)% SECRET'
                    - remove: x-lameduck-called
                    - append:
                        append_action: OVERWRITE_IF_EXISTS_OR_ADD
                        header:
                          key: x-lameduck-called
                          value: '%UPSTREAM_METADATA(lameduck:local)%'
                    - append:
                        append_action: OVERWRITE_IF_EXISTS
                        header:
                          key: x-lameduck-called
                          value: '%ROUTE_NAME%'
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
            initial_connection_window_size: 2147483647
            initial_stream_window_size: 131072
            max_concurrent_streams: 2147483647
          local_reply_config:
            mappers:
            - filter:
                response_flag_filter:
                  flags:
                  - UC
                  - UR
                  - LR
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: reset
            - filter:
                response_flag_filter:
                  flags:
                  - UF
                  - UH
                  - NC
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: no-pod
            - filter:
                status_code_filter:
                  comparison:
                    value:
                      default_value: 507
              headers_to_add:
              - append_action: OVERWRITE_IF_EXISTS_OR_ADD
                header:
                  key: x-lameduck-failure
                  value: overloaded
          max_request_headers_kb: 1024
          proxy_100_continue: true
          request_headers_timeout: 60s
          route_config:
            ignore_port_in_host_matching: true
            name: gateway
            request_headers_to_remove:
            - x-envoy-external-address
            - x-lameduck-upgrade
            - x-lameduck-destination
            - x-lameduck-connection
            - x-lameduck-keep-body
            virtual_hosts:
            - domains:
              - orders
              name: orders
              routes:
              - match:
                  headers:
                  - name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: idempotency-key
                    string_match:
                      exact: ""
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|replayable
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 1
                    retriable_headers:
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET'
                      treat_missing_header_as_empty: true
                    - name: x-lameduck-undelivered
                      string_match:
                        suffix: ' SECRET unanswered'
                      treat_missing_header_as_empty: true
                    retry_back_off:
                      base_interval: 0.005s
                      max_interval: 0.100s
                    retry_host_predicate:
                    - name: envoy.retry_host_predicates.previous_hosts
                      typed_config:
                        '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                    retry_on: connect-failure,refused-stream,reset-before-request,retriable-headers,reset
                  timeout: 0s
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                metadata:
                  filter_metadata:
                    lameduck:
                      service: orders
                name: orders
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: orders
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
              - unmeshed
              name: unmeshed
              routes:
              - match:
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  prefix: ""
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|per-client
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: x-lameduck-keep-body
                    present_match: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "16777216"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-type
                    string_match:
                      prefix: application/grpc
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE|CONNECT
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: \d{1,6}
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                typed_per_filter_config:
                  keep-body:
                    '@type': type.googleapis.com/envoy.config.route.v3.FilterConfig
                    config: {}
              - match:
                  connect_matcher: {}
                  headers:
                  - invert_match: true
                    name: :method
                    string_match:
                      safe_regex:
                        regex: GET|HEAD|OPTIONS|DELETE
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: x-lameduck-connection
                    string_match:
                      prefix: HTTP/2
                    treat_missing_header_as_empty: true
                  - invert_match: true
                    name: content-length
                    string_match:
                      safe_regex:
                        regex: '[0-5]?\d{1,4}'
                    treat_missing_header_as_empty: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                  headers:
                  - name: upgrade
                    present_match: true
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed|bulk
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed|bulk
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
                metadata:
                  filter_metadata:
                    lameduck:
                      service: unmeshed
                name: unmeshed
                request_body_buffer_limit: "1048576"
                request_headers_to_add:
                - append_action: OVERWRITE_IF_EXISTS
                  header:
                    key: upgrade
                    value: '%REQ(x-lameduck-upgrade)%'
                response_headers_to_remove:
                - x-lameduck-undelivered
                route:
                  cluster: unmeshed
                  retry_policy:
                    host_selection_retry_max_attempts: "16"
                    num_retries: 95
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
      name: http2
    - name: close
    listener_filters:
    - name: envoy.filters.listener.http_inspector
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
    - name: envoy.filters.listener.set_filter_state
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.listener.set_filter_state.v3.Config
        on_accept:
        - factory_key: envoy.string
          format_string:
            text_format_source:
              inline_string: "true"
          object_key: lameduck.spoke
    listener_filters_timeout: 1s
    name: gateway
    per_connection_buffer_limit_bytes: 32768
    socket_options:
    - description: TCP_NOTSENT_LOWAT
      int_value: "16384"
      level: "6"
      name: "25"
    tcp_keepalive:
      keepalive_interval: 5
      keepalive_probes: 19
      keepalive_time: 25
stats_config:
  histogram_bucket_settings:
  - bins: 8
    buckets:
    - 1
    - 5
    - 10
    - 25
    - 50
    - 100
    - 250
    - 500
    - 1000
    - 2500
    - 5000
    - 10000
    - 30000
    match:
      prefix: metrics.
  stats_matcher:
    inclusion_list:
      patterns:
      - prefix: own.
      - prefix: wasmcustom.
      - prefix: metrics.
      - exact: http.inbound.downstream_rq_active
      - exact: http.inbound.downstream_cx_http2_active
      - exact: vhost.app.vcluster.outside.upstream_rq_total
      - exact: vhost.app.vcluster.checks.upstream_rq_total
      - exact: vhost.app.vcluster.kept.upstream_rq_total
      - exact: cluster.gate.upstream_cx_none_healthy
      - exact: tcp_started.rbac.shadow_allowed
      - exact: cluster.tcp.upstream_cx_tx_bytes_total
      - exact: cluster.tcp.upstream_cx_rx_bytes_total
      - exact: http.inbound.downstream_cx_tx_bytes_buffered
      - exact: tcp.tcp.downstream_cx_tx_bytes_buffered
      - exact: cluster_manager.warming_clusters
      - exact: listener_manager.total_listeners_warming
      - exact: cluster.calls.upstream_rq_retry
      - exact: cluster.calls.retry_or_shadow_abandoned
      - exact: cluster.pods.outlier_detection.ejections_enforced_total
      - exact: cluster.pods.outlier_detection.ejections_active
      - exact: cluster.fallback.upstream_rq_total
      - exact: cluster.requests.upstream_rq_active
      - exact: cluster.requests.upstream_rq_pending_active
      - exact: cluster.requests.upstream_rq_total
      - exact: cluster.requests.upstream_rq_retry
      - exact: cluster.grpc.upstream_rq_active
      - exact: cluster.grpc.upstream_rq_pending_active
      - exact: cluster.grpc.upstream_rq_total
      - exact: cluster.grpc.upstream_rq_retry
      - exact: cluster.streams.upstream_rq_active
      - exact: cluster.streams.upstream_rq_pending_active
      - exact: cluster.streams.upstream_rq_total
      - exact: cluster.streams.upstream_rq_retry
      - exact: cluster.probes.upstream_rq_active
      - exact: cluster.probes.upstream_rq_pending_active
      - exact: cluster.probes.upstream_rq_total
      - exact: cluster.probes.upstream_rq_retry
      - exact: cluster.latecomers.upstream_rq_active
      - exact: cluster.latecomers.upstream_rq_pending_active
      - exact: cluster.latecomers.upstream_rq_total
      - exact: cluster.latecomers.upstream_rq_retry
      - exact: cluster.peers.upstream_rq_active
      - exact: cluster.peers.upstream_rq_pending_active
      - exact: cluster.peers.upstream_rq_total
      - exact: cluster.peers.upstream_rq_retry
  use_all_default_tags: false
stats_flush_interval: 2s
watchdogs:
  main_thread_watchdog:
    kill_timeout: 0s
    megamiss_timeout: 20s
    miss_timeout: 10s
  worker_watchdog:
    kill_timeout: 60s
    megamiss_timeout: 20s
    miss_timeout: 10s
