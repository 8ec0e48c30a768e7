-- For Neovim 0.11 or later. Copy this into init.lua.
vim.filetype.add({ extension = { cxl = "cxl" } })

---Runs the command of a code lens, and shows what it prints in a window below.
---@param command lsp.Command
---@param context { client_id: integer }
local function show(command, context)
  local client = assert(vim.lsp.get_client_by_id(context.client_id))
  local params = { command = command.command, arguments = command.arguments }
  client:request("workspace/executeCommand", params, function(failure, printed)
    local lines = vim.split(failure and failure.message or printed, "\n", { trimempty = true })
    local buffer = vim.api.nvim_create_buf(false, true)
    vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
    local window = vim.api.nvim_open_win(buffer, false, { split = "below", height = math.min(#lines + 1, 15) })
    vim.wo[window].wrap = false
  end)
end

vim.lsp.config("clinker", {
  cmd = { "clinker", "lsp" },
  filetypes = { "yaml", "cxl", "hocon", "conf" },
  root_markers = { "clinker.toml", ".git" },
  commands = { ["clinker.preview"] = show, ["clinker.test"] = show },
})
vim.lsp.enable("clinker")
