; extends

; CXL inside a pipeline's YAML. The lists of keys come from their declarations, by
; `UPDATE=1 cargo test -p clinker-compiler injections`.

; A key whose value is CXL.
((_
  key: (flow_node) @_key
  value: (_ [(block_scalar) (plain_scalar)] @injection.content))
  (#match? @_key "^(check|condition|cxl|delete_when|drop_group_when|partition_filter|when|where)$")
  (#set! injection.language "cxl")
  (#set! injection.include-children))

; A key whose value maps names to CXL.
((_
  key: (flow_node) @_key
  value: (_ (_ (_ value: (_ [(block_scalar) (plain_scalar)] @injection.content)))))
  (#match? @_key "^(conditions|footer|header|overrides|set)$")
  (#set! injection.language "cxl")
  (#set! injection.include-children))
