-- For Neovim 0.11 or later. Copy this into init.lua.
vim.filetype.add({ extension = { cxl = "cxl" } })
vim.lsp.config("clinker", {
  cmd = { "clinker", "lsp" },
  filetypes = { "yaml", "cxl", "hocon", "conf" },
  root_markers = { "clinker.toml", ".git" },
})
vim.lsp.enable("clinker")
