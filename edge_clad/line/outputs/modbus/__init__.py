"""Modbus TCP, with the station as the server, on an event loop of its own so that HTTP never holds a PLC up."""

import asyncio
import ipaddress
import logging
import threading
from collections.abc import Coroutine, Sequence
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from edge_clad.errors import EdgeCladError
from edge_clad.line.config import ModbusConfig
from edge_clad.line.line import Line
from edge_clad.line.network import listen
from edge_clad.line.outputs import OutputHealth
from edge_clad.line.outputs.modbus.registers import COILS, HOLDING_REGISTERS, INPUT_REGISTERS, Registers
from edge_clad.line.result import Result

_UNIT = 1
_READ_COILS, _READ_INPUTS, _COIL_FUNCTIONS = 1, 4, (1, 5, 15)
# A PLC that loses power never closes its connection.
_MAX_SILENCE_S = 600


class Modbus:
    def __init__(self, config: ModbusConfig) -> None:
        self._config = config
        self._refusal: str | None = None

    def start(self, line: Line) -> None:
        self.probe()  # pymodbus would not say why it cannot listen.
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # It logs each bad frame, with a dump.
        self._registers = Registers(line, self._config.products)
        line.on_request.append(self._registers.note_request)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()
        self._run(self._listen())

    def publish(self, result: Result) -> None:
        self._registers.note_result(result)

    def stop(self) -> None:
        self._run(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def health(self) -> OutputHealth:
        return OutputHealth(warnings=(self._refusal,) if self._refusal else ())

    def probe(self) -> str:
        config = self._config
        listen(config.host, config.port).close()
        return f"{config.host}, port {config.port}, is free, for {', '.join(map(str, config.plcs)) or 'this machine'}"

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self) -> None:
        holding, inputs = (
            [SimData(0, count=count, datatype=DataType.REGISTERS)] for count in (HOLDING_REGISTERS, INPUT_REGISTERS)
        )
        coils = [SimData(0, values=[False] * COILS, datatype=DataType.BITS)]
        self._server = _Server(SimDevice(_UNIT, (coils, [], holding, inputs), action=self._access), self._config)
        await self._server.serve_forever(background=True)

    async def _shut_down(self) -> None:
        await self._server.shutdown()
        timers = asyncio.all_tasks() - {asyncio.current_task()}
        for timer in timers:
            timer.cancel()
        await asyncio.gather(*timers, return_exceptions=True)

    async def _access(
        self, function: int, _: int, address: int, count: int, answer: list[int], values: Sequence[int] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before it reads `answer`, or writes `values` there."""
        registers = self._registers
        try:
            if function == _READ_INPUTS:
                answer[:INPUT_REGISTERS] = registers.read_inputs(address, count)
            elif function == _READ_COILS:
                answer[0] = sum(is_on << coil for coil, is_on in enumerate(registers.coils))
            elif function not in _COIL_FUNCTIONS:
                answer[:HOLDING_REGISTERS] = registers.holding
                if values:
                    registers.write_holding(address, values)
                    self._refusal = None
            elif values and address + len(values) > COILS:
                return ExcCodes.ILLEGAL_ADDRESS
            elif values:
                registers.write_coils(address, values)
        except EdgeCladError as error:
            self._refusal = str(error)
            return ExcCodes.ILLEGAL_VALUE
        return None


class _Server(ModbusTcpServer):
    def __init__(self, device: SimDevice, config: ModbusConfig) -> None:
        super().__init__(device, address=(config.host, config.port), max_silence=_MAX_SILENCE_S)
        self._plcs = config.plcs

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, self._plcs)


class _Connection(ServerRequestHandler):
    def __init__(self, server: ModbusTcpServer, plcs: Sequence[object]) -> None:
        super().__init__(server, None, None, None)
        self._plcs = plcs

    def callback_connected(self) -> None:
        peer = self.transport.get_extra_info("peername")
        if self._plcs and not (peer and ipaddress.ip_address(peer[0]) in self._plcs):
            self.close()
        else:
            super().callback_connected()
